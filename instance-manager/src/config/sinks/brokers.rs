//! The settings of RabbitMQ, RocketMQ and Pulsar. No message quotes an address, which may hold a login.

use canal_server::{
    AccessKey, Address, PulsarCompression, PulsarSettings, RabbitMqSettings, RocketMqSettings, Secret,
    SslMode, TlsSettings,
};
use percent_encoding::percent_decode_str;

use crate::config::Result;
use crate::config::table::{self, Setting};
use crate::config::value::Value;
use crate::config::view::View;

/// Hosts between `,` or `;`. A scheme before one is dropped, and so is a path after it.
pub(super) fn servers(view: &View, setting: &'static Setting, default_port: u16) -> Result<Vec<Address>> {
    let text: String = view.require(setting, "one host:port or several")?;
    let parse = |item: &str| {
        let item = item.rsplit("://").next().unwrap_or(item);
        let item = item.split_once('/').map_or(item, |(host, _)| host);
        let has_port = item.contains(':') && !item.ends_with(']');
        if has_port { item.parse() } else { format!("{item}:{default_port}").parse() }
    };
    let items = text.split([',', ';']).map(str::trim).filter(|item| !item.is_empty());
    let servers = items.map(parse).collect::<Result<Vec<_>, String>>().ok().filter(|all| !all.is_empty());
    let place = view.value(setting)?.place;
    servers.ok_or_else(|| place.error("expected one host:port, or several between commas"))
}

/// `is_secure` says that the address asks for TLS.
pub(super) fn tls(view: &View, is_secure: bool) -> Result<TlsSettings> {
    let mut tls = TlsSettings::default();
    tls.ca = view.get(table::SINK_TLS_CA)?;
    tls.certificate = view.get(table::SINK_TLS_CERTIFICATE)?;
    tls.key = view.get(table::SINK_TLS_KEY)?;
    if tls.key.is_some() {
        view.require::<String>(table::SINK_TLS_CERTIFICATE, "the certificate that belongs to the key")?;
    }
    let is_implied = is_secure || tls.ca.is_some() || tls.certificate.is_some();
    let mode = view.value(table::SINK_TLS_MODE)?;
    tls.mode = match mode.read()? {
        None if is_implied => SslMode::VerifyIdentity,
        mode => mode.unwrap_or_default(),
    };
    check_tls_mode(tls.mode, is_secure, &mode)?;
    Ok(tls)
}

/// For a server whose port either speaks TLS or does not.
pub(super) fn check_tls_mode(mode: SslMode, is_secure: bool, written: &Value) -> Result<()> {
    match mode {
        SslMode::Preferred => Err(written.place.error("this server offers no choice; write required")),
        SslMode::Disabled if is_secure => {
            Err(written.place.error("the server's address asks for TLS; change one of them"))
        }
        _ => Ok(()),
    }
}

/// As in Canal, half a key is no key.
fn access_key(view: &View) -> Result<Option<AccessKey>> {
    let (id, secret) = (view.value(table::ACCESS_KEY)?, view.value(table::SECRET_KEY)?);
    if id.is_set() != secret.is_set() {
        view.warn(&id.place, "an access key needs its secret key, so none is used; set both");
    }
    Ok((id.is_set() && secret.is_set()).then(|| AccessKey::new(id.text, secret.text)))
}

pub(super) fn rabbitmq(view: &View) -> Result<RabbitMqSettings> {
    let text: String = view.require(table::RABBIT_ADDRESS, "host:port, or an amqp:// or amqps:// URI")?;
    let scheme = if text.contains("://") { "" } else { "amqp://" };
    let url = url::Url::parse(&format!("{scheme}{}", text.trim())).ok();
    let Some(url) = url.filter(|url| matches!(url.scheme(), "amqp" | "amqps") && url.has_host()) else {
        let message = "expected host, host:port, or an amqp:// or amqps:// URI";
        return Err(view.value(table::RABBIT_ADDRESS)?.place.error(message));
    };
    let tls = tls(view, url.scheme() == "amqps")?;
    let port = url.port().unwrap_or(if tls.mode == SslMode::Disabled { 5672 } else { 5671 });
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let mut settings = RabbitMqSettings::new(Address::new(host, port));
    let own_or = |setting, of_url: &str| -> Result<Option<String>> {
        let of_url =
            (!of_url.is_empty()).then(|| percent_decode_str(of_url).decode_utf8_lossy().into_owned());
        Ok(view.get::<Option<String>>(setting)?.or(of_url))
    };
    settings.tls = tls;
    settings.virtual_host = own_or(table::RABBIT_VIRTUAL_HOST, url.path().get(1..).unwrap_or_default())?
        .unwrap_or(settings.virtual_host);
    settings.user = own_or(table::RABBIT_USER, url.username())?.unwrap_or(settings.user);
    settings.password = own_or(table::RABBIT_PASSWORD, url.password().unwrap_or_default())?
        .map_or(settings.password, Secret::from);
    settings.aliyun_owner = view.get(table::RABBIT_OWNER)?;
    if settings.aliyun_owner.is_some() {
        settings.aliyun_key = access_key(view)?;
    }
    settings.exchange = view.get(table::RABBIT_EXCHANGE)?;
    settings.queue = view.get(table::RABBIT_QUEUE)?;
    settings.exchange_type = view.get(table::RABBIT_EXCHANGE_TYPE)?;
    settings.binding_key = view.get(table::RABBIT_BINDING_KEY)?;
    Ok(settings)
}

pub(super) fn rocketmq(view: &View) -> Result<RocketMqSettings> {
    let mut settings = RocketMqSettings::new(servers(view, table::ROCKET_SERVERS, 9876)?);
    settings.tls = tls(view, false)?;
    settings.group = view.get(table::ROCKET_GROUP)?;
    settings.namespace = view.get(table::ROCKET_NAMESPACE)?;
    settings.tag = view.get(table::ROCKET_TAG)?;
    settings.vip_channel = view.get(table::ROCKET_VIP)?;
    settings.access_key = access_key(view)?;
    settings.accept_unreplicated = view.get(table::ROCKET_UNREPLICATED)?;
    let trace = view.value(table::ROCKET_TRACE)?;
    if trace.read()? {
        view.warn(&trace.place, "no traces are sent; set this to false");
    }
    Ok(settings)
}

pub(super) fn pulsar(view: &View) -> Result<PulsarSettings> {
    let url = view.value(table::PULSAR_URL)?;
    let scheme = url.text.split_once("://").map(|(scheme, _)| scheme.trim().to_ascii_lowercase());
    let (is_http, is_secure) = match scheme.as_deref() {
        None | Some("pulsar") => (false, false),
        Some("pulsar+ssl") => (false, true),
        Some("http") => (true, false),
        Some("https") => (true, true),
        Some(_) => {
            return Err(url.place.error("expected a pulsar://, pulsar+ssl://, http:// or https:// URL"));
        }
    };
    let mut settings = PulsarSettings::default();
    settings.http_lookup = is_http;
    settings.tls = tls(view, is_secure)?;
    let [plain_port, tls_port] = if is_http { [80, 443] } else { [6650, 6651] };
    let port = if settings.tls.mode == SslMode::Disabled { plain_port } else { tls_port };
    settings.servers = servers(view, table::PULSAR_URL, port)?;
    settings.token = view.get(table::PULSAR_TOKEN)?;
    settings.listener = view.get(table::PULSAR_LISTENER)?;
    settings.topic_prefix = view.get(table::PULSAR_PREFIX)?;
    settings.admin_url = view.base_url(table::PULSAR_ADMIN)?;
    settings.chunking = view.get(table::PULSAR_CHUNKING)?;
    settings.compression = match &*view.get::<String>(table::PULSAR_COMPRESSION)? {
        "lz4" => Some(PulsarCompression::Lz4),
        "zlib" => Some(PulsarCompression::Zlib),
        "zstd" => Some(PulsarCompression::Zstd),
        "snappy" => Some(PulsarCompression::Snappy),
        _ => None,
    };
    Ok(settings)
}
