//! A cluster whose client ports use TLS.

use canal_client::{ClusterClient, Error, Tls};
use canal_harness::{Authority, Steady};

use crate::meeting::Meeting;
use crate::scene::{Audit, QUICK, Scene};

#[tokio::test]
async fn a_client_verifies_each_owner_that_it_follows() {
    let (scene, authority) = (Scene::in_zookeeper().await, Authority::new("ca"));
    let main = format!("{QUICK}client.tls.certificate = 'both.pem'");
    let start = async || {
        let mut canal = scene.configure(scene.meeting.port(), &main, &["example"]);
        let (certificate, key) = authority.issue("canal.test");
        canal.write("both.pem", certificate + &key);
        canal.start().await;
        canal
    };
    let (mut owner, _standby) = (start().await, start().await);
    let (builder, tls) = (
        ClusterClient::builder(scene.meeting.zookeeper.ensemble(), "example"),
        Tls::trusting(authority.pem()).unwrap(),
    );
    let error = builder.clone().client_id(2).tls(tls.clone()).connect().await.unwrap_err();
    assert!(matches!(&error, Error::Tls(cause) if cause.contains("not valid for name")), "{error}");

    let mut client = builder.tls(tls.server_name("canal.test")).connect().await.unwrap();
    client.subscribe("").await.unwrap();
    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    audit.keep_up(&mut client, &steady).await;
    assert!(owner.terminate().await.success());
    audit.keep_up(&mut client, &steady).await;
}
