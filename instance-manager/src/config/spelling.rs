//! From what a preflight finding is about to the file, the line and the key that the user wrote.

use std::cell::RefCell;

use canal_server::preflight::{Concern, Subject};
use canal_server::{Broker, InstanceSettings, Storage};

use super::input::{Document, Form};
use super::layer::{Layer, Role};
use super::stack::Stack;
use super::table::{self, Setting};
use super::value::Value;
use super::view::View;
use super::{Result, Warning, instance, parse, role, rule_origins};

/// The layers of one instance, or with no name those of the server.
pub(crate) struct Spelling<'a> {
    stack: &'a Stack,
    name: Option<&'a str>,
    local: Option<Layer>,
    remote: Option<Layer>,
    warnings: RefCell<Vec<Warning>>,
}

impl Document {
    /// What is wrong with the syntax and the keys, which takes no other file to tell.
    pub(crate) fn lint(&self, is_main: bool) -> Result<Vec<Warning>> {
        Ok(parse::document(self, if is_main { Role::Main } else { Role::Instance })?.warnings)
    }
}

impl<'a> Spelling<'a> {
    pub(super) fn of_server(stack: &'a Stack) -> Self {
        Self { stack, name: None, local: None, remote: None, warnings: RefCell::default() }
    }

    pub(super) fn of_instance(
        stack: &'a Stack,
        name: &'a str,
        local: Option<&Document>,
        remote: Option<&Document>,
    ) -> Result<Self> {
        let parse =
            |document: Option<&Document>| document.map(|it| parse::document(it, Role::Instance)).transpose();
        let (local, remote) = (parse(local)?, parse(remote)?);
        let warnings =
            RefCell::new(remote.iter().chain(&local).flat_map(|layer| layer.warnings.clone()).collect());
        Ok(Self { stack, name: Some(name), local, remote, warnings })
    }

    fn view(&self) -> View<'_> {
        self.stack.view(self.name, self.local.as_ref(), self.remote.as_ref(), &self.warnings)
    }

    /// The warnings come with an error too, since one of them may be its cause.
    pub(crate) fn assemble(&self) -> (Result<InstanceSettings>, Vec<Warning>) {
        (instance::assemble(&self.view()), self.warnings.take())
    }

    /// The file that defines the instance, or the main file.
    pub(crate) fn home(&self) -> String {
        self.view().home.place.to_string()
    }

    pub(crate) fn manager(&self) -> String {
        place(strongest(&self.view(), &[table::DESTINATION_MANAGER, table::MANAGER]))
    }

    /// The certificate of the client port, and that of the HTTP port.
    pub(crate) fn certificates(&self) -> [String; 2] {
        [table::CLIENT_TLS_CHAIN, table::HTTP_TLS_CHAIN].map(|setting| place(self.view().value(setting).ok()))
    }

    /// For a storage that servers share.
    pub(crate) fn shared(&self, storage: &Storage, concern: &Concern) -> String {
        let settings: &[_] = match (storage, concern) {
            (Storage::MySql(_), Concern::Password) => {
                &[table::CLUSTER_PASSWORD, table::CLUSTER_PASSWORD_FILE, table::CLUSTER_URL]
            }
            (Storage::MySql(_), _) => &[table::CLUSTER_URL],
            (_, Concern::Password) => &[table::ZK_PASSWORD, table::ZK_PASSWORD_FILE],
            _ => &[table::ZOOKEEPER],
        };
        place(strongest(&self.view(), settings))
    }

    /// How a dot is escaped in the file that holds the table filter of `sink`.
    pub(crate) fn escaping(&self, sink: Option<&str>) -> &'static str {
        match self.tables(sink).map(|value| (value.form, value.place.line)) {
            Some((Form::Properties, Some(_))) => r"In a .properties file, double the backslash: shop\\..*",
            Some((Form::Toml, Some(_))) => r"In TOML, write single quotes and one backslash: 'shop\..*'",
            _ => r"Escape the dot with one backslash, in quotes that keep it: 'shop\..*'",
        }
    }

    fn of_sink<'s>(&'s self, name: &'s str) -> View<'s> {
        super::sinks::view_of(&self.view(), name)
    }

    fn tables<'s>(&'s self, sink: Option<&'s str>) -> Option<Value<'s>> {
        match sink {
            Some(name) => strongest(&self.of_sink(name), &[table::SINK_TABLES]),
            None => strongest(&self.view(), &[table::TABLES]),
        }
    }

    /// `file:line: key`, or `file: key` for a setting that is left at its default.
    pub(crate) fn locate(&self, settings: &InstanceSettings, subject: &Subject, concern: &Concern) -> String {
        let (view, storage) = (self.view(), &settings.storage.place);
        place(match (subject, concern) {
            (_, Concern::Rule(kind, sink)) => {
                let view = sink.as_deref().map_or(view, |name| self.of_sink(name));
                rule_origins::setting(*kind, sink.is_some()).and_then(|setting| view.value(setting).ok())
            }
            (Subject::Instance | Subject::Rules, _) => return self.home(),
            (Subject::Storage, _) | (_, Concern::Storage) if storage.is_shared() => {
                return self.shared(storage, concern);
            }
            (Subject::Storage, _) | (_, Concern::Storage) => strongest(&view, &[table::DATA_DIR]),
            (Subject::Sink(name), _) => {
                let sink = settings.sinks.iter().find(|sink| sink.name == *name);
                let view = self.of_sink(name);
                sink.and_then(|sink| match (&sink.broker, concern) {
                    (Broker::Kafka(_), Concern::Password) => super::sinks::kafka::login(&view),
                    _ => strongest(&view, of_sink(sink, concern)),
                })
            }
            (_, Concern::Tables(sink)) => self.tables(sink.as_deref()),
            (Subject::Pool(source) | Subject::Node { source, .. }, _) => {
                let view =
                    view.members().into_iter().nth(*source).map_or(view.clone(), |it| view.of_member(it));
                let is_listed = settings.sources[*source].pool.list.is_some();
                let is_standby =
                    !is_listed && matches!(subject, Subject::Node { name, .. } if name == "standby");
                let role = if is_standby { role::Role::Standby } else { role::Role::Master };
                let own = |setting| view.own_or_masters(role, setting).unwrap_or(setting);
                let candidates = match concern {
                    Concern::User => vec![table::USER],
                    Concern::Password => vec![table::PASSWORD, table::PASSWORD_FILE],
                    Concern::Database => vec![table::DATABASE],
                    Concern::TlsMode => vec![own(table::TLS_MODE)],
                    Concern::Gtid => vec![table::GTID],
                    Concern::BinlogFormats => vec![table::BINLOG_FORMATS],
                    Concern::RowImages => vec![table::ROW_IMAGES],
                    Concern::StartFile => vec![own(table::START_FILE)],
                    Concern::StartOffset => vec![own(table::START_OFFSET)],
                    Concern::StartTime => vec![own(table::START_TIME)],
                    Concern::StartGtid => vec![own(table::START_GTID)],
                    Concern::Selection => vec![table::POOL_TARGET],
                    Concern::ExcludeTables => vec![table::EXCLUDE_TABLES],
                    _ if is_listed => vec![table::POOL_FILE, table::POOL_PATH],
                    _ if is_standby => vec![table::STANDBY],
                    _ => vec![table::ADDRESS],
                };
                strongest(&view, &candidates)
            }
        })
    }
}

fn of_sink(sink: &canal_server::SinkSettings, concern: &Concern) -> &'static [&'static Setting] {
    match (&sink.broker, concern) {
        (Broker::Target(_) | Broker::RedisStream(_) | Broker::Http(_), _) => match concern {
            Concern::Password => &[
                table::TARGET_PASSWORD,
                table::TARGET_PASSWORD_FILE,
                table::API_KEY,
                table::API_KEY_FILE,
                table::TARGET_URL,
            ],
            Concern::TlsMode => &[table::SINK_TLS_MODE, table::TARGET_URL],
            Concern::Tables(_) => &[table::DOCUMENTS, table::REDIS_KEY, table::ROUTES, table::TARGET_URL],
            _ => &[table::TARGET_URL],
        },
        (Broker::RabbitMq(_), Concern::Topic) => &[table::RABBIT_EXCHANGE],
        (Broker::RabbitMq(_), Concern::Password) => &[table::RABBIT_PASSWORD, table::RABBIT_ADDRESS],
        (Broker::RabbitMq(_), Concern::Database) => &[table::RABBIT_VIRTUAL_HOST, table::RABBIT_ADDRESS],
        (Broker::Pulsar(_), Concern::Password) => &[table::PULSAR_TOKEN],
        (Broker::RocketMq(_), Concern::Password) => &[table::ACCESS_KEY],
        (_, Concern::Topic) => &[table::TOPIC],
        (_, Concern::Partitions) if sink.routing.hash_rules.is_empty() => &[table::PARTITION],
        (_, Concern::Partitions) => &[table::PARTITIONS, table::PARTITION_RULES],
        (Broker::Kafka(_), _) => &[table::KAFKA_SERVERS],
        (Broker::RabbitMq(_), _) => &[table::RABBIT_ADDRESS],
        (Broker::RocketMq(_), _) => &[table::ROCKET_SERVERS],
        (Broker::Pulsar(_), _) => &[table::PULSAR_URL],
        _ => &[table::SINK_TYPE],
    }
}

/// The one of `settings` that is set in the strongest place, or else the first.
fn strongest<'a>(view: &View<'a>, settings: &[&'static Setting]) -> Option<Value<'a>> {
    let values = settings.iter().filter_map(|setting| view.value(setting).ok());
    values.min_by_key(|value| value.rank.unwrap_or(usize::MAX))
}

fn place(value: Option<Value<'_>>) -> String {
    value.map(|value| value.place.to_string()).unwrap_or_default()
}
