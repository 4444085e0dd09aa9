//! Every setting, in both spellings.
//!
//! A new setting is a row here, a line in `server` or `instance`, and a row in `docs/configuration.md`.

use Kind::*;
use Scope::*;

#[derive(Debug, PartialEq)]
pub(super) struct Setting {
    pub scope: Scope,
    pub key: &'static str,
    /// Empty for a key that only Canal's form has; `stand_in` and `legacy` give those their meaning.
    pub toml: &'static str,
    pub kind: Kind,
    /// As TOML would say it.
    pub default: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// Once, in the main file.
    Server,
    /// In the main file, for all destinations or for one by name.
    Destination,
    /// In an instance's file, or in the main file as a default.
    Instance,
    /// As `Instance`, and a member of a group may have its own.
    Source,
    /// As `Instance`, but a member of a group has only its own.
    Node,
    /// As `Instance`, and a named sink may have its own.
    Sink,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Text,
    Secret,
    Flag,
    Path,
    /// Comma-separated, or an array.
    List,
    /// A TOML array of tables, in Canal's form too.
    Routes,
    /// Likewise.
    Documents,
    /// A TOML table of secret texts, in Canal's form too.
    Headers,
    /// Pairs of our name and Canal's. Either is accepted, in any case.
    Choice(&'static [(&'static str, &'static str)]),
    /// From the first to the second.
    Number(i64, i64),
    /// From 1 to this; zero or less means none.
    NumberOrNone(i64),
    /// With the unit of a bare number.
    Duration(&'static str),
    /// A duration that is not zero.
    Period(&'static str),
    /// A bare number counts bytes.
    Size,
    /// A size whose bare number counts `BATCH_UNIT`s.
    Slots,
    /// Milliseconds since the epoch, or a date and time with an offset.
    Time,
}

macro_rules! settings {
    ($($scope:ident { $($name:ident $key:literal $toml:literal $kind:expr, $default:literal;)* })*) => {
        $($(pub(super) const $name: &Setting =
            &Setting { scope: $scope, key: $key, toml: $toml, kind: $kind, default: $default };)*)*
        pub(super) const ALL: &[&Setting] = &[$($($name,)*)*];
    };
}

const MODES: Kind = Choice(&[("files", "spring"), ("manager", "manager")]);
const SNAPSHOT_MODES: Kind = Choice(&[("never", "never"), ("initial", "initial")]);
const BATCH_MODES: Kind = Choice(&[("bytes", "MEMSIZE"), ("entries", "ITEMSIZE")]);
const SELECTORS: Kind = Choice(&[
    ("in_order", "inOrder"),
    ("by_name", "byName"),
    ("random", "random"),
    ("sticky", "stickyRandom"),
]);
const STORAGES: Kind =
    Choice(&[("files", "file"), ("memory", "memory"), ("zookeeper", "zookeeper"), ("mysql", "mysql")]);
const SINK_TYPES: Kind = Choice(&[
    ("none", "tcp"),
    ("discard", "discard"),
    ("kafka", "kafka"),
    ("rabbitmq", "rabbitMQ"),
    ("rocketmq", "rocketMQ"),
    ("pulsar", "pulsarMQ"),
    ("mysql", "mysql"),
    ("postgres", "postgres"),
    ("elasticsearch", "elasticsearch"),
    ("opensearch", "opensearch"),
    ("clickhouse", "clickhouse"),
    ("redis", "redis"),
    ("http", "http"),
]);
const DDL_POLICIES: Kind = Choice(&[("all", "all"), ("no-drops", "no-drops"), ("stop", "stop")]);
const DATE_STAND_INS: Kind = Choice(&[("stop", "stop"), ("null", "null"), ("-infinity", "-infinity")]);
const NUL_STAND_INS: Kind = Choice(&[("stop", "stop"), ("remove", "remove"), ("replace", "replace")]);
const REDIS_MODES: Kind =
    Choice(&[("hash", "hash"), ("json", "json"), ("delete", "delete"), ("stream", "stream")]);
const FORMATS: Kind = Choice(&[("flat", "flat"), ("protobuf", "protobuf"), ("debezium", "debezium")]);
const DECIMAL_FORMS: Kind = Choice(&[("precise", "precise"), ("string", "string"), ("double", "double")]);
const HASHED_TEXTS: Kind = Choice(&[("canal", "canal"), ("delivered", "delivered")]);
const COMPRESSIONS: Kind =
    Choice(&[("none", "none"), ("lz4", "lz4"), ("zlib", "zlib"), ("zstd", "zstd"), ("snappy", "snappy")]);

settings! {
    Server {
        BIND                 "canal.ip"                    "bind"                   Text, "127.0.0.1";
        REGISTER_IP          "canal.register.ip"           "register_ip"            Text, "";
        DESTINATIONS         "canal.destinations"          "destinations"           List, "";
        DESTINATIONS_EXPR    "canal.destinations.expr"     "destinations_expr"      List, "";
        CONF_DIR             "canal.conf.dir"              "scan.dir"               Path, ".";
        AUTO_SCAN            "canal.auto.scan"             "scan.enabled"           Flag, "true";
        SCAN_INTERVAL        "canal.auto.scan.interval"    "scan.interval"          Period("s"), "5s";
        CLIENT_PORT          "canal.port"                  "client.port"            Number(0, 65535), "11111";
        CLIENT_DISABLED      "canal.withoutNetty"          "client.disabled"        Flag, "false";
        CLIENT_USER          "canal.user"                  "client.user"            Text, "";
        CLIENT_PASSWORD      "canal.password"              "client.password"        Secret, "";
        CLIENT_PASSWORD_FILE "canal.passwordFile"          "client.password_file"   Path, "";
        CLIENT_HASH          "canal.passwd"                "client.password_hash"   Secret, "";
        MAX_CONNECTIONS      "canal.maxConnections"        "client.max_connections" Number(1, 1 << 20), "1024";
        MAX_FRAME            "canal.maxFrameSize"          "client.max_frame"       Size, "2MiB";
        LOGIN_TIMEOUT        "canal.loginTimeout"          "client.login_timeout"   Period("s"), "10s";
        CLIENT_TLS_CHAIN     "canal.sslCert"               "client.tls.certificate" Path, "";
        CLIENT_TLS_KEY       "canal.sslKey"                "client.tls.key"         Path, "";
        HTTP_PORT            "canal.metrics.pull.port"     "http.port"              NumberOrNone(65535), "11112";
        HTTP_TLS_CHAIN       "canal.metrics.sslCert"       "http.tls.certificate"   Path, "";
        HTTP_TLS_KEY         "canal.metrics.sslKey"        "http.tls.key"           Path, "";
        ADMIN_PORT           "canal.admin.port"            "admin.port"             NumberOrNone(65535), "";
        ADMIN_USER           "canal.admin.user"            "admin.user"             Text, "";
        ADMIN_PASSWORD       "canal.admin.password"        "admin.password"         Secret, "";
        ADMIN_PASSWORD_FILE  "canal.admin.passwordFile"    "admin.password_file"    Path, "";
        ADMIN_HASH           "canal.admin.passwd"          "admin.password_hash"    Secret, "";
        MANAGER              "canal.admin.manager"         "manager.address"        Text, "";
        REGISTER             "canal.admin.register.auto"   "manager.register"       Flag, "false";
        REGISTER_CLUSTER     "canal.admin.register.cluster" "manager.cluster"       Text, "";
        REGISTER_NAME        "canal.admin.register.name"   "manager.name"           Text, "";
        CACHE_DIR            "canal.admin.cache.dir"       "manager.cache_dir"      Path, ".";
        LOG_DIR              "canal.log.dir"               "log.dir"                Path, "../logs";
        MAIN_FILE            "canal.conf"                  ""                       Text, "";
        ZOOKEEPER            "canal.zkServers"             "zookeeper.servers"      List, "";
        ZK_TIMEOUT           "canal.zookeeper.sessionTimeout" "zookeeper.session_timeout" Period("ms"), "8s";
        ZK_USER              "canal.zookeeper.user"        "zookeeper.user"         Text, "";
        ZK_PASSWORD          "canal.zookeeper.password"    "zookeeper.password"     Secret, "";
        ZK_PASSWORD_FILE     "canal.zookeeper.passwordFile" "zookeeper.password_file" Path, "";
        CLUSTER_URL          "canal.cluster.url"           "cluster.url"            Secret, "";
        CLUSTER_PASSWORD     "canal.cluster.password"      "cluster.password"       Secret, "";
        CLUSTER_PASSWORD_FILE "canal.cluster.passwordFile" "cluster.password_file"  Path, "";
        LEASE                "canal.cluster.lease"         "cluster.lease"          Period("s"), "3s";
        TAKEOVER_DELAY       "canal.cluster.takeoverDelay" "cluster.takeover_delay" Duration("s"), "5s";
        BALANCE              "canal.cluster.balance"       "cluster.balance"        Flag, "true";
    }
    Destination {
        MODE                "canal.instance.global.mode"            "mode"    MODES, "files";
        LAZY                "canal.instance.global.lazy"            "lazy"    Flag, "false";
        DESTINATION_MANAGER "canal.instance.global.manager.address" "manager" Text, "";
        SPRING_XML          "canal.instance.global.spring.xml"      ""        Text, "";
    }
    Node {
        ADDRESS      "canal.instance.master.address"      "source.address"      Text, "";
        START_FILE   "canal.instance.master.journal.name" "source.start.file"   Text, "";
        START_OFFSET "canal.instance.master.position"     "source.start.offset" NumberOrNone(i64::MAX), "";
        START_TIME   "canal.instance.master.timestamp"    "source.start.time"   Time, "";
        START_GTID   "canal.instance.master.gtid"         "source.start.gtid"   Text, "";
        STANDBY        "canal.instance.standby.address"      "source.standby.address"      Text, "";
        STANDBY_FILE   "canal.instance.standby.journal.name" "source.standby.start.file"   Text, "";
        STANDBY_OFFSET "canal.instance.standby.position"     "source.standby.start.offset" NumberOrNone(i64::MAX), "";
        STANDBY_TIME   "canal.instance.standby.timestamp"    "source.standby.start.time"   Time, "";
        STANDBY_GTID   "canal.instance.standby.gtid"         "source.standby.start.gtid"   Text, "";
        POOL_FILE      "canal.instance.pool.file"            "source.pool.file"            Path, "";
        POOL_PATH      "canal.instance.pool.zkPath"          "source.pool.zookeeper_path"  Text, "";
    }
    Source {
        USER            "canal.instance.dbUsername"          "source.user"                Text, "";
        PASSWORD        "canal.instance.dbPassword"          "source.password"            Secret, "";
        PASSWORD_FILE   "canal.instance.dbPasswordFile"      "source.password_file"       Path, "";
        DRUID           "canal.instance.enableDruid"         "source.password_encrypted"  Flag, "false";
        DRUID_KEY       "canal.instance.pwdPublicKey"        "source.password_public_key" Secret, "";
        DATABASE        "canal.instance.defaultDatabaseName" "source.database"            Text, "";
        GTID            "canal.instance.gtidon"              "source.gtid"                Flag, "false";
        REPLICA_ID      "canal.instance.mysql.slaveId"       "source.replica_id"          NumberOrNone(0xffff_ffff), "";
        TIMEOUT         "canal.instance.network.soTimeout"   "source.timeout"             Period("s"), "30s";
        BINLOG_FORMATS  "canal.instance.binlog.format"       "source.binlog_formats"      List, "";
        ROW_IMAGES      "canal.instance.binlog.image"        "source.row_images"          List, "";
        SKIP_PURGED     "canal.auto.reset.latest.pos.mode"   "source.skip_purged"         Flag, "false";
        FALLBACK        "canal.instance.fallbackIntervalInSeconds" "source.fallback_interval" Duration("s"), "1m";
        TLS_MODE        "canal.instance.master.sslMode"      "source.tls.mode"            Text, "disabled";
        TLS_CA          "canal.instance.master.sslCa"        "source.tls.ca"              Path, "";
        TLS_CERTIFICATE "canal.instance.master.sslCert"      "source.tls.certificate"     Path, "";
        TLS_KEY         "canal.instance.master.sslKey"       "source.tls.key"             Path, "";
        TLS_VERSIONS    "canal.instance.master.tlsVersions"  "source.tls.versions"        List, "";
        TRUST_STORE       "canal.instance.master.trustCertificateKeyStoreUrl"   "" Text, "";
        TRUST_STORE_TYPE  "canal.instance.master.trustCertificateKeyStoreType"  "" Text, "";
        CLIENT_STORE      "canal.instance.master.clientCertificateKeyStoreUrl"  "" Text, "";
        CLIENT_STORE_TYPE "canal.instance.master.clientCertificateKeyStoreType" "" Text, "";
        FAILOVER                "canal.instance.detecting.heartbeatHaEnable" "source.standby.enabled" Flag, "true";
        STANDBY_TLS_MODE        "canal.instance.standby.sslMode"     "source.standby.tls.mode"        Text, "";
        STANDBY_TLS_CA          "canal.instance.standby.sslCa"       "source.standby.tls.ca"          Path, "";
        STANDBY_TLS_CERTIFICATE "canal.instance.standby.sslCert"     "source.standby.tls.certificate" Path, "";
        STANDBY_TLS_KEY         "canal.instance.standby.sslKey"      "source.standby.tls.key"         Path, "";
        STANDBY_TLS_VERSIONS    "canal.instance.standby.tlsVersions" "source.standby.tls.versions"    List, "";
        STANDBY_TRUST_STORE       "canal.instance.standby.trustCertificateKeyStoreUrl"   "" Text, "";
        STANDBY_TRUST_STORE_TYPE  "canal.instance.standby.trustCertificateKeyStoreType"  "" Text, "";
        STANDBY_CLIENT_STORE      "canal.instance.standby.clientCertificateKeyStoreUrl"  "" Text, "";
        STANDBY_CLIENT_STORE_TYPE "canal.instance.standby.clientCertificateKeyStoreType" "" Text, "";
        POOL_SERVERS     "canal.instance.pool.zkServers"      "source.pool.zookeeper_servers" List, "";
        POOL_PREFIX      "canal.instance.pool.propertyPrefix" "source.pool.prefix"            Text, "";
        POOL_TEMPLATE    "canal.instance.pool.urlTemplate"    "source.pool.url_template"      Text, "#{host}:#{port}";
        POOL_ALLOW_EMPTY "canal.instance.pool.allowEmpty"     "source.pool.allow_empty"       Flag, "false";
        POOL_SELECTOR    "canal.instance.pool.selector"       "source.pool.selector"          SELECTORS, "in_order";
        POOL_TARGET      "canal.instance.pool.target"         "source.pool.target"            Text, "default";
        CHECKS         "canal.instance.detecting.enable"          "source.checks.enabled"            Flag, "";
        CHECK_SQL      "canal.instance.detecting.sql"             "source.checks.sql"                Text, "";
        CHECK_INTERVAL "canal.instance.detecting.interval.time"   "source.checks.interval"           Period("s"), "5s";
        CHECK_FAILURES "canal.instance.detecting.retry.threshold" "source.checks.tolerated_failures" Number(0, 1 << 20), "3";
        CHECK_RECOVERY "canal.instance.detecting.recovery.time"   "source.checks.recovery_interval"  Period("s"), "30s";
    }
    Instance {
        TABLES            "canal.instance.filter.regex"       "filter.tables"              List, "";
        EXCLUDE_TABLES    "canal.instance.filter.black.regex" "filter.exclude_tables"      List, "";
        COLUMNS           "canal.instance.filter.field"       "filter.columns"             List, "";
        EXCLUDE_COLUMNS   "canal.instance.filter.black.field" "filter.exclude_columns"     List, "";
        WATCH             "canal.instance.filter.watch"        "filter.watch"               List, "";
        WHERE             "canal.instance.filter.where"        "filter.where"               List, "";
        MASK              "canal.instance.filter.mask"         "filter.mask"                List, "";
        MASK_SECRET       "canal.instance.filter.maskSecret"   "filter.mask_secret"         Secret, "";
        MASK_SECRET_FILE  "canal.instance.filter.maskSecretFile" "filter.mask_secret_file"    Path, "";
        SPLIT_KEYS        "canal.instance.filter.splitKeyChanges" "filter.split_key_changes"   Flag, "false";
        SKIP_ROWS         "canal.instance.filter.rows"        "filter.skip_rows"           Flag, "false";
        SKIP_INSERTS      "canal.instance.filter.dml.insert"  "filter.skip_inserts"        Flag, "false";
        SKIP_UPDATES      "canal.instance.filter.dml.update"  "filter.skip_updates"        Flag, "false";
        SKIP_DELETES      "canal.instance.filter.dml.delete"  "filter.skip_deletes"        Flag, "false";
        SKIP_DDL          "canal.instance.filter.query.ddl"   "filter.skip_ddl"            Flag, "false";
        SKIP_DML          "canal.instance.filter.query.dml"   "filter.skip_dml_statements" Flag, "false";
        SKIP_DCL          "canal.instance.filter.query.dcl"   "filter.skip_dcl"            Flag, "false";
        SKIP_TRANSACTIONS "canal.instance.filter.transaction.entry" "filter.skip_transaction_entries" Flag, "false";
        SKIP_UNKNOWN      "canal.instance.filter.table.error" "filter.skip_unknown_tables" Flag, "false";
        TIME_ZONE         "canal.instance.timeZone"           "values.time_zone"           Text, "";
        ENUM_LABELS       "canal.instance.enumLabels"         "values.enum_labels"         Flag, "false";
        SNAPSHOT          "canal.instance.snapshot"           "snapshot.mode"              SNAPSHOT_MODES, "never";
        SNAPSHOT_ADDED    "canal.instance.snapshot.addedTables" "snapshot.added_tables"    Flag, "false";
        SNAPSHOT_READERS  "canal.instance.snapshot.readers"   "snapshot.readers"           Number(1, 32), "1";
        SNAPSHOT_CHUNK    "canal.instance.snapshot.chunkSize" "snapshot.chunk_size"        Size, "2MiB";
        SNAPSHOT_RATE     "canal.instance.snapshot.rowsPerSecond" "snapshot.rows_per_second" NumberOrNone(0xffff_ffff), "";
        WINDOW            "canal.instance.memory.buffer.size" "delivery.window"            Slots, "16MiB";
        BATCH_UNIT        "canal.instance.memory.buffer.memunit" "delivery.batch_unit"     Size, "1KiB";
        BATCH_MODE        "canal.instance.memory.batch.mode"  "delivery.batch_mode"        BATCH_MODES, "bytes";
        ISOLATE_DDL       "canal.instance.get.ddl.isolation"  "delivery.isolate_ddl"       Flag, "false";
        FULL_BATCH        "canal.instance.get.waitForFullBatch" "delivery.wait_for_full_batch" Flag, "false";
        MAX_SUBSCRIPTIONS "canal.instance.maxSubscriptions"   "delivery.max_subscriptions" Number(1, 1 << 16), "64";
        STORAGE           "canal.instance.storage"            "storage.kind"               STORAGES, "files";
        DATA_DIR          "canal.file.data.dir"               "storage.dir"                Path, ".";
        FLUSH_PERIOD      "canal.file.flush.period"           "storage.flush_period"       Period("ms"), "1s";
        ZK_FLUSH_PERIOD   "canal.zookeeper.flush.period"      ""                           Period("ms"), "";
        KEEP_HISTORY      "canal.instance.tsdb.enable"        "storage.keep_history"       Flag, "true";
        HISTORY_RETENTION "canal.instance.tsdb.snapshot.expire"   "storage.history_retention"    Duration("h"), "15d";
        HISTORY_PRUNING   "canal.instance.tsdb.snapshot.interval" "storage.history_prune_period" Period("h"), "1d";
        HISTORY_URL       "canal.instance.tsdb.url"                    "" Secret, "";
        HISTORY_XML       "canal.instance.tsdb.spring.xml"             "" Text, "";
        MULTI_STREAM      "canal.instance.multi.stream.on"             "" Flag, "false";
        RDS_INSTANCE      "canal.instance.rds.instanceId"              "" Text, "";
    }
    Sink {
        SINK_TYPE            "canal.serverMode"                      "sink.type"                     SINK_TYPES, "none";
        SINK_ID              "canal.mq.clientId"                     "sink.client_id"                Number(1, 32767), "";
        SINK_START           "canal.mq.startAtClient"                "sink.start_at_client"          Number(1, 32767), "";
        SINK_TABLES          "canal.mq.filter.regex"                 "sink.tables"                   List, "";
        SINK_WATCH           "canal.mq.filter.watch"                 "sink.watch"                    List, "";
        SINK_WHERE           "canal.mq.filter.where"                 "sink.where"                    List, "";
        SINK_MASK            "canal.mq.filter.mask"                  "sink.mask"                     List, "";
        SINK_SPLIT_KEYS      "canal.mq.filter.splitKeyChanges"       "sink.split_key_changes"        Flag, "false";
        SINK_SNAPSHOT        "canal.mq.snapshot"                     "sink.snapshot"                 SNAPSHOT_MODES, "";
        SINK_FORMAT          "canal.mq.format"                       "sink.format"                   FORMATS, "flat";
        DECIMALS             "canal.mq.debezium.decimals"            "sink.debezium.decimals"        DECIMAL_FORMS, "precise";
        TOMBSTONES           "canal.mq.debezium.tombstones"          "sink.debezium.tombstones"      Flag, "true";
        RAW_ENTRIES          "canal.instance.memory.rawEntry"        "sink.raw_entries"              Flag, "true";
        SINK_TRANSACTIONS    "canal.mq.transactionEntries"           "sink.transaction_entries"      Flag, "true";
        TOPIC                "canal.mq.topic"                        "sink.topic"                    Text, "";
        TOPIC_RULES          "canal.mq.dynamicTopic"                 "sink.topic_rules"              List, "";
        PARTITION            "canal.mq.partition"                    "sink.partition"                Number(0, 0x7fff_ffff), "0";
        HASH_RULES           "canal.mq.partitionHash"                "sink.hash_rules"               List, "";
        HASH_DATABASE        "canal.mq.database.hash"                "sink.hash_database"            Flag, "true";
        HASH_TEXT            "canal.mq.hashText"                     "sink.hash_text"                HASHED_TEXTS, "canal";
        HASH_CHARSET         "canal.instance.connectionCharset"      "sink.hash_charset"             Text, "";
        PARTITIONS           "canal.mq.partitionsNum"                "sink.partitions"               NumberOrNone(0x7fff_ffff), "";
        PARTITION_RULES      "canal.mq.dynamicTopicPartitionNum"     "sink.partition_rules"          List, "";
        MESSAGE_KEYS         "canal.mq.messageKeys"                  "sink.message_keys"             Flag, "false";
        EVENT_IDS            "canal.mq.eventIds"                     "sink.event_ids"                Flag, "false";
        MAX_MESSAGE          "canal.mq.maxMessageSize"               "sink.max_message"              Size, "";
        DEAD_LETTER_TOPIC    "canal.mq.deadLetterTopic"              "sink.dead_letter_topic"        Text, "";
        SINK_TIMEOUT         "canal.mq.timeout"                      "sink.timeout"                  Period("s"), "30s";
        ACCESS_KEY           "canal.aliyun.accessKey"                "sink.access_key"               Text, "";
        SECRET_KEY           "canal.aliyun.secretKey"                "sink.secret_key"               Secret, "";
        SINK_TLS_MODE        "canal.mq.sslMode"                      "sink.tls.mode"                 Text, "";
        SINK_TLS_CA          "canal.mq.sslCa"                        "sink.tls.ca"                   Path, "";
        SINK_TLS_CERTIFICATE "canal.mq.sslCert"                      "sink.tls.certificate"          Path, "";
        SINK_TLS_KEY         "canal.mq.sslKey"                       "sink.tls.key"                  Path, "";
        KAFKA_SERVERS        "kafka.bootstrap.servers"               "sink.kafka.servers"            List, "";
        RABBIT_ADDRESS       "rabbitmq.host"                         "sink.rabbitmq.address"         Secret, "";
        RABBIT_VIRTUAL_HOST  "rabbitmq.virtual.host"                 "sink.rabbitmq.virtual_host"    Text, "";
        RABBIT_USER          "rabbitmq.username"                     "sink.rabbitmq.user"            Text, "";
        RABBIT_PASSWORD      "rabbitmq.password"                     "sink.rabbitmq.password"        Secret, "";
        RABBIT_OWNER         "canal.aliyun.uid"                      "sink.rabbitmq.aliyun_uid"      NumberOrNone(i64::MAX), "";
        RABBIT_EXCHANGE      "rabbitmq.exchange"                     "sink.rabbitmq.exchange"        Text, "";
        RABBIT_QUEUE         "rabbitmq.queue"                        "sink.rabbitmq.queue"           Text, "";
        RABBIT_EXCHANGE_TYPE "rabbitmq.deliveryMode"                 "sink.rabbitmq.exchange_type"   Text, "";
        RABBIT_BINDING_KEY   "rabbitmq.routingKey"                   "sink.rabbitmq.binding_key"     Text, "";
        ROCKET_SERVERS       "rocketmq.namesrv.addr"                 "sink.rocketmq.name_servers"    List, "";
        ROCKET_GROUP         "rocketmq.producer.group"               "sink.rocketmq.group"           Text, "canal";
        ROCKET_NAMESPACE     "rocketmq.namespace"                    "sink.rocketmq.namespace"       Text, "";
        ROCKET_TAG           "rocketmq.tag"                          "sink.rocketmq.tag"             Text, "";
        ROCKET_VIP           "rocketmq.vip.channel.enabled"          "sink.rocketmq.vip_channel"     Flag, "false";
        ROCKET_QUEUE_COUNT   "canal.mq.enableDynamicQueuePartition"  "sink.rocketmq.use_queue_count" Flag, "false";
        ROCKET_UNREPLICATED  "rocketmq.accept.unreplicated"          "sink.rocketmq.accept_unreplicated" Flag, "false";
        PULSAR_URL           "pulsarmq.serverUrl"                    "sink.pulsar.url"               Text, "";
        PULSAR_TOKEN         "pulsarmq.roleToken"                    "sink.pulsar.token"             Secret, "";
        PULSAR_LISTENER      "pulsarmq.listenerName"                 "sink.pulsar.listener"          Text, "";
        PULSAR_PREFIX        "pulsarmq.topicTenantPrefix"            "sink.pulsar.topic_prefix"      Text, "";
        PULSAR_ADMIN         "pulsarmq.adminServerUrl"               "sink.pulsar.admin_url"         Text, "";
        PULSAR_CHUNKING      "pulsarmq.enableChunking"               "sink.pulsar.chunking"          Flag, "false";
        PULSAR_COMPRESSION   "pulsarmq.compressionType"              "sink.pulsar.compression"       COMPRESSIONS, "none";
        TARGET_URL           "canal.target.url"                      "sink.url"                      Secret, "";
        TARGET_PASSWORD      "canal.target.password"                 "sink.password"                 Secret, "";
        TARGET_PASSWORD_FILE "canal.target.passwordFile"             "sink.password_file"            Path, "";
        ROUTES               "canal.target.routes"                   "sink.routes"                   Routes, "";
        DDL                  "canal.target.ddl"                      "sink.ddl"                      DDL_POLICIES, "all";
        STATE_DATABASE       "canal.target.stateDatabase"            "sink.state_database"           Text, "canal";
        INVALID_DATES        "canal.target.invalidDates"             "sink.invalid_dates"            DATE_STAND_INS, "stop";
        NUL_CHARACTERS       "canal.target.nulCharacters"            "sink.nul_characters"           NUL_STAND_INS, "stop";
        NODES                "canal.target.nodes"                    "sink.nodes"                    List, "";
        API_KEY              "canal.target.apiKey"                   "sink.api_key"                  Secret, "";
        API_KEY_FILE         "canal.target.apiKeyFile"               "sink.api_key_file"             Path, "";
        TARGET_ZONE          "canal.target.timeZone"                 "sink.time_zone"                Text, "";
        DOCUMENTS            "canal.target.documents"                "sink.documents"                Documents, "";
        REDIS_MODE           "canal.target.mode"                     "sink.mode"                     REDIS_MODES, "hash";
        REDIS_KEY            "canal.target.key"                      "sink.key"                      Text, "";
        REDIS_EXPIRE         "canal.target.expire"                   "sink.expire"                   Period("s"), "";
        REDIS_CLUSTER        "canal.target.cluster"                  "sink.cluster"                  Flag, "false";
        REDIS_MAX_LENGTH     "canal.target.maxLength"                "sink.max_length"               NumberOrNone(i64::MAX), "";
        HEADERS              "canal.target.headers"                  "sink.headers"                  Headers, "";
        SIGNING_SECRET       "canal.target.secret"                   "sink.secret"                   Secret, "";
        SIGNING_SECRET_FILE  "canal.target.secretFile"               "sink.secret_file"              Path, "";
        MAX_REQUEST          "canal.target.maxRequestBytes"          "sink.max_request_bytes"        Size, "1MiB";
        FLAT_MESSAGE         "canal.mq.flatMessage"                  "" Flag, "true";
        OLD_SERVERS          "canal.mq.servers"                      "" Secret, "";
        OLD_GROUP            "canal.mq.producerGroup"                "" Text, "";
        OLD_NAMESPACE        "canal.mq.namespace"                    "" Text, "";
        OLD_ACKS             "canal.mq.acks"                         "" Text, "";
        OLD_COMPRESSION      "canal.mq.compressionType"              "" Text, "";
        OLD_BATCH_SIZE       "canal.mq.batchSize"                    "" Text, "";
        OLD_LINGER           "canal.mq.lingerMs"                     "" Text, "";
        OLD_MAX_REQUEST      "canal.mq.maxRequestSize"               "" Text, "";
        OLD_KERBEROS         "canal.mq.kafka.kerberos.enable"        "" Text, "";
        ROCKET_TRACE         "rocketmq.enable.message.trace"         "" Flag, "false";
    }
}

/// The defaults that differ when the main file is in Canal's form.
pub(super) const CANAL_DEFAULTS: &[(&Setting, &str)] = &[(BIND, "0.0.0.0"), (AUTO_SCAN, "false")];

/// Keys that are refused unless they have their default value, each with the message.
pub(super) const REFUSED: &[(&Setting, &str)] = &[
    (MAIN_FILE, "choosing the main file is not supported; name its folder with --conf"),
    (MULTI_STREAM, "PolarDB-X's multiple streams are not supported; set this to false"),
    (RDS_INSTANCE, "downloading binlogs from Aliyun RDS is not supported; leave this blank"),
];

/// Keys that are accepted and have no effect: those that only Java Canal needs, then those that tune
/// something in `REFUSED`. A `*` at the end stands for any text.
pub(super) const IGNORED: &[&str] = &[
    "canal.id",
    "canal.socketChannel",
    "canal.instance.filter.druid.ddl",
    "canal.instance.transaction.size",
    "canal.instance.network.receiveBufferSize",
    "canal.instance.network.sendBufferSize",
    "canal.instance.parser.parallel",
    "canal.instance.parser.parallelThreadSize",
    "canal.instance.parser.parallelBufferSize",
    "canal.instance.tsdb.dir",
    "canal.instance.tsdb.dbUsername",
    "canal.instance.tsdb.dbPassword",
    "canal.instance.master.trustCertificateKeyStorePassword",
    "canal.instance.master.clientCertificateKeyStorePassword",
    "canal.instance.standby.trustCertificateKeyStorePassword",
    "canal.instance.standby.clientCertificateKeyStorePassword",
    "canal.instance.rds.accesskey",
    "canal.instance.rds.secretkey",
    "canal.mq.canalBatchSize",
    "canal.mq.canalGetTimeout",
    "canal.mq.send.thread.size",
    "canal.mq.build.thread.size",
    "canal.mq.bufferMemory",
    "canal.mq.retries",
    "rocketmq.retry.times.when.send.failed",
    "canal.mq.accessChannel",
    "rocketmq.customized.trace.topic",
    "canal.mq.kafka.kerberos.krb5.file",
    "canal.mq.kafka.kerberos.jaas.file",
];
