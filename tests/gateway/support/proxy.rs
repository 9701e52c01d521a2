//! A proxy that speaks HTTP and SOCKS5, reaches only loopback, and records what clients send
//! through it.

use std::{io, net::Ipv4Addr};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::{server, watched::Watched};

const SOCKS5: u8 = 5;

/// A running proxy.
pub struct Proxy {
    address: String,
    traffic: Watched<String>,
}

impl Proxy {
    pub async fn start() -> Self {
        let (listener, address) = server::listen().await;
        let traffic = Watched::default();
        let recorder = traffic.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(BufReader::new(client), recorder.clone()));
            }
        });
        Self { address, traffic }
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.address)
    }

    /// Whether any client has sent `needle` through the proxy.
    pub fn carried(&self, needle: &str) -> bool {
        self.traffic.read(|traffic| traffic.contains(needle))
    }
}

async fn relay(mut client: BufReader<TcpStream>, traffic: Watched<String>) -> io::Result<()> {
    let mut request_line = String::new();
    let port = if client.fill_buf().await?.first() == Some(&SOCKS5) {
        socks_port(&mut client).await?
    } else {
        // The fakes take absolute-form requests as they are.
        client.read_line(&mut request_line).await?;
        let port = request_line
            .split_once("://127.0.0.1:")
            .and_then(|(_, rest)| rest.split('/').next()?.parse().ok());
        port.ok_or_else(|| io::Error::other("not an absolute-form request for loopback"))?
    };
    let (mut from_server, mut to_server) =
        TcpStream::connect(("127.0.0.1", port)).await?.into_split();
    let (from_client, mut to_client) = tokio::io::split(client);
    let mut from_client = request_line.as_bytes().chain(from_client);
    let upstream = async {
        let mut buffer = [0; 8192];
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            traffic.update(|traffic| *traffic += &String::from_utf8_lossy(&buffer[..length]));
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = upstream => ended,
        ended = tokio::io::copy(&mut from_server, &mut to_client) => ended.map(drop),
    }
}

async fn socks_port(client: &mut BufReader<TcpStream>) -> io::Result<u16> {
    let [_, methods] = client.read_u16().await?.to_be_bytes();
    client.read_exact(&mut vec![0; methods.into()]).await?;
    client.write_all(&[SOCKS5, 0]).await?;
    let mut request = [0; 4];
    client.read_exact(&mut request).await?;
    match request {
        [SOCKS5, 1, 0, 1] if client.read_u32().await? == Ipv4Addr::LOCALHOST.to_bits() => {}
        // Every name stands for loopback.
        [SOCKS5, 1, 0, 3] => {
            let length = client.read_u8().await?;
            client.read_exact(&mut vec![0; length.into()]).await?;
        }
        _ => return Err(io::Error::other("not a request to connect to loopback")),
    }
    let port = client.read_u16().await?;
    client
        .write_all(&[SOCKS5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
        .await?;
    Ok(port)
}
