//! The `mysql://` URL of a source.

use anyhow::{anyhow, ensure};
use canal_instance_manager::DatabaseUrl;
use canal_model::Pattern;
use canal_server::TargetKind;
use canal_source::SourceSettings;

/// The source, and the database that the path names.
pub(crate) fn parse(
    text: &str,
    spare_password: Option<String>,
) -> anyhow::Result<(SourceSettings, Option<String>)> {
    let url = DatabaseUrl::parse(text, TargetKind::MySql).map_err(|error| anyhow!(error))?;
    ensure!(
        url.kind == TargetKind::MySql,
        "the source must be MySQL or MariaDB; begin its URL with mysql://"
    );
    let password = url.password.or(spare_password.map(Into::into)).unwrap_or_default();
    let mut source = SourceSettings::new(url.address, url.user, password);
    source.node.tls = url.tls;
    Ok((source, url.database))
}

/// A filter for all tables of `database`, whatever its name holds.
pub(crate) fn tables_of(database: &str) -> String {
    format!(r"{}\..*", Pattern::escape(database))
}

#[cfg(test)]
mod tests {
    use canal_model::Address;
    use canal_tls::SslMode;

    use super::*;

    #[test]
    fn every_part_is_read() {
        let (source, database) =
            parse("mysql://a%40b:p%23w@[::1]:3307/shop?ssl-mode=REQUIRED", None).unwrap();
        assert_eq!(
            (&*source.user, source.password.expose(), database.as_deref()),
            ("a@b", "p#w", Some("shop"))
        );
        assert_eq!(
            (source.node.address, source.node.tls.mode),
            (Address::new("::1", 3307), SslMode::Required)
        );

        let (source, database) = parse("mysql://canal@db", Some("spare".to_owned())).unwrap();
        assert_eq!((source.password.expose(), source.node.address.port, database), ("spare", 3306, None));
    }

    #[test]
    fn no_error_shows_the_password() {
        for url in [
            "mysql://u:hunter#2@db",
            "mysql://u:12/hunter@db",
            "mysql://u:p@x/hunter@db",
            "u:hunter@db",
            "postgres://u:hunter@db",
            "mysql://u:p@db?hunter",
        ] {
            assert!(!format!("{:#}", parse(url, None).unwrap_err()).contains("hunter"), "{url}");
        }
    }
}
