//! Where a webhook is, and how its requests prove who sent them.

use canal_model::Secret;
use canal_tls::TlsSettings;

#[derive(Clone, Debug, PartialEq)]
pub struct HttpSettings {
    /// It may hold a token, or a user and a password for a basic login.
    pub url: Secret,
    /// Unless it is empty, it replaces the URL's.
    pub password: Secret,
    /// For an `https` URL.
    pub tls: TlsSettings,
    pub headers: Vec<(String, Secret)>,
    /// Signs each request. It is `whsec_` and the key in base64, or else the key itself.
    pub secret: Option<Secret>,
    /// The most bytes of a request's body.
    pub max_request_bytes: usize,
}

impl HttpSettings {
    /// A server's certificate is verified.
    pub fn new(url: impl Into<Secret>) -> Self {
        let mut tls = TlsSettings::default();
        tls.mode = canal_tls::SslMode::VerifyIdentity;
        Self {
            url: url.into(),
            password: Secret::default(),
            tls,
            headers: Vec::new(),
            secret: None,
            max_request_bytes: 1 << 20,
        }
    }
}
