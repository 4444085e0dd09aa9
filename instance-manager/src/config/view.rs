//! The typed values of settings.

use std::ops::Deref;
use std::path::PathBuf;

use canal_server::Secret;

use super::lookup::Lookup;
use super::problem::ConfigError;
use super::role::Role;
use super::table::{Kind, Setting};
use super::value::{Read, Value};
use super::{Result, stand_in};

/// Typed values. All else that it offers is its [`Lookup`]'s.
#[derive(Clone)]
pub(super) struct View<'a>(pub Lookup<'a>);

impl<'a> Deref for View<'a> {
    type Target = Lookup<'a>;

    fn deref(&self) -> &Lookup<'a> {
        &self.0
    }
}

impl<'a> View<'a> {
    pub(super) fn get<T: Read>(&self, setting: &'static Setting) -> Result<T> {
        self.value(setting)?.read()
    }

    /// As `get`, for a setting without a default. `example` completes "set it to".
    pub(super) fn require<T: Read>(&self, setting: &'static Setting, example: &str) -> Result<T> {
        let value = self.value(setting)?;
        value.read::<Option<T>>()?.ok_or_else(|| self.missing(&value, example))
    }

    fn missing(&self, value: &Value, example: &str) -> ConfigError {
        // An error hides the warnings, and one of them may be its cause: a misspelt key, an empty variable.
        let key = value.place.key.as_deref().unwrap_or_default();
        let warnings = self.warnings.borrow();
        let cause =
            warnings.iter().find(|warning| warning.key() == Some(key) || warning.message().ends_with(key));
        let cause = cause.map(|warning| format!(" ({warning})")).unwrap_or_default();
        value.place.error(format!("this is not set; set it to {example}{cause}"))
    }

    pub(super) fn value(&self, setting: &'static Setting) -> Result<Value<'a>> {
        stand_in::resolve(self, setting)
    }

    /// The strongest of several ways to say one thing.
    pub(super) fn one_of(&self, settings: &[&'static Setting]) -> Result<Option<Value<'a>>> {
        let mut values = settings.iter().map(|setting| self.value(setting)).collect::<Result<Vec<_>>>()?;
        values.retain(Value::is_set);
        values.sort_by_key(|value| value.rank);
        if let [first, second, ..] = &values[..]
            && first.rank == second.rank
        {
            let other = first.place.key.as_deref().unwrap_or_default();
            return Err(second.place.error(format!("{other} is set too; keep one of them")));
        }
        Ok(values.into_iter().next())
    }

    /// The password that one of `keys` gives, if that holds in place of the one which `url` may have.
    pub(super) fn password_beside(
        &self,
        url: &Value,
        is_in_url: bool,
        keys: &[&'static Setting],
    ) -> Result<Option<Secret>> {
        match self.one_of(keys)? {
            Some(key) if !is_in_url || key.overrides(url)? => self.secret_of(&key).map(Some),
            _ => Ok(None),
        }
    }

    /// The secret that `value` is, or that is in the file which it names.
    pub(super) fn secret_of(&self, value: &Value) -> Result<Secret> {
        if value.setting.kind == Kind::Path { self.password_in(value) } else { value.read() }
    }

    /// The password in the file that `value` names.
    pub(super) fn password_in(&self, value: &Value) -> Result<Secret> {
        let path: PathBuf = value.read()?;
        let failed = |cause: String| {
            value
                .place
                .error(format!("cannot read the password file: {cause}; check its path, rights and content"))
        };
        let text = (self.read_file)(&path).map_err(|error| failed(error.to_string()))?;
        match text.trim_end_matches(['\r', '\n']) {
            "" => Err(failed("it is empty".to_owned())),
            line if line.contains(['\n', char::REPLACEMENT_CHARACTER]) => {
                Err(failed("it is not one line of UTF-8 text".to_owned()))
            }
            line => Ok(line.into()),
        }
    }

    /// A list of which each item is one of `known`, in any case.
    pub(super) fn words(&self, setting: &'static Setting, known: &[&str]) -> Result<Vec<String>> {
        let value = self.value(setting)?;
        let find = |word: &String| {
            known.iter().find(|known| known.eq_ignore_ascii_case(word)).map(|&w| w.to_owned())
        };
        let words = value.read::<Vec<String>>()?.iter().map(find).collect::<Option<_>>();
        words.ok_or_else(|| value.place.error(format!("expected a list of some of {}", known.join(", "))))
    }

    /// As `get`, and reports the `warnings` that the filter has about itself.
    pub(super) fn filter<T: Read>(
        &self,
        setting: &'static Setting,
        warnings: fn(&T) -> Vec<String>,
    ) -> Result<T> {
        /// A filter can have a slip in each of a thousand items.
        const SHOWN: usize = 20;

        let value = self.value(setting)?;
        let filter = value.read()?;
        warnings(&filter).iter().take(SHOWN).for_each(|message| self.warn(&value.place, message));
        if value.text.contains(['，', '：']) {
            self.warn(
                &value.place,
                "a full-width sign counts as part of a name; type `,` or `:` to separate",
            );
        }
        Ok(filter)
    }

    pub(super) fn base_url(&self, setting: &'static Setting) -> Result<Option<String>> {
        let value = self.value(setting)?;
        if !value.is_set() {
            return Ok(None);
        }
        let scheme = if value.text.contains("://") { "" } else { "http://" };
        let url = url::Url::parse(&format!("{scheme}{}", value.text)).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && !url.authority().contains('@')
                && url.query().is_none()
        });
        let url = url.ok_or_else(|| {
            value.place.error("expected host:port, or an http or https URL without a login")
        })?;
        Ok(Some(url.as_str().trim_end_matches('/').to_owned()))
    }

    /// The setting that `role` has for the master's `setting`, or the master's if its own has no value.
    pub(super) fn own_or_masters(&self, role: Role, setting: &'static Setting) -> Result<&'static Setting> {
        stand_in::own_or_masters(self, role, setting)
    }

    pub(super) fn of_destination(&self, name: &'a str) -> Self {
        Self(Lookup { destination: Some(name), ..self.0.clone() })
    }

    pub(super) fn of_member(&self, member: u32) -> Self {
        Self(Lookup { member: Some(member), ..self.0.clone() })
    }

    /// `None` is the sink that has no name.
    pub(super) fn of_sink(&self, sink: Option<&'a str>) -> Self {
        Self(Lookup { sink, ..self.0.clone() })
    }
}
