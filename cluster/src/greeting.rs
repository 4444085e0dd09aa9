//! Opens a session by hand and closes it again, to learn what `zookeeper-async` does not tell: whether a
//! server is serving, and the timeout that it grants, which may be shorter than the one asked for.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const PATIENCE: Duration = Duration::from_secs(2);
const CLOSE_SESSION: i32 = -11;

/// The timeout that the server grants.
pub(crate) async fn greet(server: &str, wanted: Duration) -> io::Result<Duration> {
    let conversation = async {
        let mut socket = TcpStream::connect(server).await?;
        // Length, protocol version, last zxid, timeout, session id, and a password of 16 zeros.
        let millis = wanted.as_millis().try_into().unwrap_or(i32::MAX);
        socket
            .write_all([44, 0, 0, 0, millis, 0, 0, 16, 0, 0, 0, 0].map(i32::to_be_bytes).as_flattened())
            .await?;
        let (len, version, granted) =
            (socket.read_i32().await?, socket.read_i32().await?, socket.read_i32().await?);
        if !(36..=37).contains(&len) || version != 0 || granted <= 0 {
            return Err(io::Error::other("it does not answer as ZooKeeper does"));
        }
        socket.write_all([8, 1, CLOSE_SESSION].map(i32::to_be_bytes).as_flattened()).await?;
        // Leaving before its answer would put an error in the server's log.
        let _ = socket.read_exact(&mut vec![0; len as usize - 8 + 20]).await;
        Ok(Duration::from_millis(granted as u64))
    };
    tokio::time::timeout(PATIENCE, conversation).await?
}
