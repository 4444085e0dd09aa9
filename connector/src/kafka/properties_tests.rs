use super::*;

fn translate(lines: &str) -> (BTreeMap<String, String>, Vec<(String, bool)>) {
    let pairs = lines.lines().map(|line| line.trim().split_once('=').unwrap());
    let properties = pairs.map(|(name, value)| (name.to_owned(), value.into())).collect();
    let settings = KafkaSettings { servers: vec!["127.0.0.1:1".parse().unwrap()], properties };
    let Translation { config, findings, .. } = Translation::of(&settings);
    assert!(!format!("{findings:?}").contains("hush"));
    (config, findings.into_iter().map(|it| (it.property, it.is_fatal)).collect())
}

#[test]
fn canals_stock_properties_keep_delivery_safe() {
    let (config, findings) = translate(
        "acks=all\ncompression.type=none\nbatch.size=16384\nlinger.ms=1\nmax.request.size=2000000\n\
         buffer.memory=33554432\nmax.in.flight.requests.per.connection=1\nretries=0\nkerberos.enable=false",
    );
    assert_eq!(findings, []);
    assert_eq!([&config["message.max.bytes"], &config["enable.gapless.guarantee"]], ["2000000", "true"]);
    assert!(!config.contains_key("retries"));
    assert_eq!(translate("acks=0").0["acks"], "all");
    assert_eq!(translate("enable.idempotence=false").0["max.in.flight"], "1");
}

#[test]
fn javas_tls_and_sasl_are_translated() {
    let (config, findings) = translate(
        r#"security.protocol=SASL_SSL
           sasl.mechanism=scram-sha-512
           sasl.jaas.config=a.ScramLoginModule required username="me" password="hush";
           ssl.truststore.location=/ca.pem
           ssl.keystore.location=/me
           ssl.keystore.type=pem
           ssl.endpoint.identification.algorithm="#,
    );
    assert_eq!(findings, []);
    for (name, value) in [
        ("sasl.mechanism", "SCRAM-SHA-512"),
        ("sasl.username", "me"),
        ("sasl.password", "hush"),
        ("ssl.ca.location", "/ca.pem"),
        ("ssl.key.location", "/me"),
        ("ssl.endpoint.identification.algorithm", "none"),
    ] {
        assert_eq!(config[name], value);
    }
}

#[test]
fn what_cannot_work_is_named() {
    for (line, is_fatal) in [
        ("acks=1", false),
        ("metrics.num.samples=hush", false),
        ("message.timeout.ms=5", false),
        ("compression.type=hush", true),
        ("kerberos.enable=true", true),
        ("security.protocol=SASL_PLAINTEXT", true),
        ("sasl.jaas.config=Krb5LoginModule required keyTab=hush;", true),
        ("ssl.truststore.location=/hush.jks", true),
        ("ssl.keystore.location=/hush.jks", true),
    ] {
        assert_eq!(translate(line).1, [(line.split_once('=').unwrap().0.to_owned(), is_fatal)]);
    }
}
