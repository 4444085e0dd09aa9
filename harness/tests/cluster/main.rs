//! Real servers in a cluster, with a real ZooKeeper or database to meet in, under writes and DDL.
#![cfg(test)]

/// Makes two tests of each scenario, one for each place in which a cluster can meet.
macro_rules! on_both {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            #[tokio::test]
            async fn in_zookeeper() {
                super::$scenario(crate::scene::Scene::in_zookeeper().await).await;
            }

            #[tokio::test]
            async fn in_mysql() {
                super::$scenario(crate::scene::Scene::in_mysql(canal_harness::Flavor::any(), &[]).await).await;
            }
        }
    )*};
}

mod clients;
mod deployment;
mod failover;
mod forwarding;
mod meeting;
mod moves;
mod scene;
mod session;
mod spread;
mod store;
mod tls;
mod tree;
