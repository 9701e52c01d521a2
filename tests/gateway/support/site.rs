//! A web server on loopback that also plays the user's proxy, and then stands in for every host
//! behind it.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// A running web server.
#[derive(Clone)]
pub struct Site {
    pub port: u16,
    /// The content of each path. Any other path gets a 404.
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    request_heads: Arc<Mutex<String>>,
}

impl Site {
    /// Its front page says `the-page`.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self {
            port: listener.local_addr().unwrap().port(),
            files: Arc::default(),
            request_heads: Arc::default(),
        };
        site.put("/", "the-page\n");
        let serving = site.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let site = serving.clone();
                std::thread::spawn(move || site.answer(client));
            }
        });
        site
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.files
            .lock()
            .unwrap()
            .insert(path.into(), content.into());
    }

    /// The first line and the headers of every request so far.
    pub fn requests(&self) -> String {
        self.request_heads.lock().unwrap().clone()
    }

    fn answer(&self, mut client: TcpStream) -> io::Result<()> {
        let mut lines = BufReader::new(client.try_clone()?)
            .lines()
            .map_while(Result::ok);
        loop {
            let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
            let Some(first) = head.first() else {
                return Ok(());
            };
            *self.request_heads.lock().unwrap() += &(head.join("\n") + "\n");
            if first.starts_with("CONNECT ") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                continue;
            }
            let target = first.split(' ').nth(1).unwrap_or_default();
            let url = reqwest::Url::parse("http://site")
                .unwrap()
                .join(target)
                .unwrap();
            let file = self.files.lock().unwrap().get(url.path()).cloned();
            let status = if file.is_some() {
                "200 OK"
            } else {
                "404 Not Found"
            };
            let body = file.unwrap_or_default();
            write!(
                client,
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n",
                body.len()
            )?;
            if !first.starts_with("HEAD ") {
                client.write_all(&body)?;
            }
        }
    }
}
