//! The guard is tested on values, and fetching on loopback listeners that the test opens. No test
//! uses real DNS.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Mutex;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

/// A guard whose DNS knows only `names`, each with its addresses.
fn guard(is_allowed: fn(IpAddr) -> bool, names: &[(&'static str, &'static str)]) -> AddressGuard {
    let names = names.to_vec();
    let lookup = move |name: String| {
        let known = names
            .iter()
            .find(|(known, _)| *known == name)
            .ok_or(std::io::ErrorKind::NotFound.into());
        known.map(|(_, answer)| addresses(answer))
    };
    AddressGuard {
        is_allowed,
        lookup: Arc::new(move |name| Box::pin(std::future::ready(lookup(name)))),
    }
}

fn addresses(text: &str) -> Vec<IpAddr> {
    text.split_whitespace()
        .map(|address| address.parse().unwrap())
        .collect()
}

/// `site.test` is the test's listener, and counts as public.
fn fetcher(env: &[(&str, &str)]) -> Fetcher {
    let guard = guard(
        |address| address == Ipv4Addr::LOCALHOST,
        &[("site.test", "127.0.0.1")],
    );
    Fetcher::with_guard(&env.iter().copied().collect(), guard)
}

type Requests = Arc<Mutex<Vec<String>>>;

/// Answers each request from its target, and keeps the connection open.
async fn serve(answer: impl Fn(&str) -> Vec<u8> + Send + 'static) -> (u16, Requests) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let requests = Requests::default();
    let seen = requests.clone();
    tokio::spawn(async move {
        let mut open = Vec::new();
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n") {
                request.push(stream.read_u8().await.unwrap());
            }
            let request = String::from_utf8(request).unwrap();
            let target = request.split(' ').nth(1).unwrap().to_owned();
            let reply = answer(&target);
            seen.lock().unwrap().push(target);
            let _ = stream.write_all(&reply).await;
            open.push(stream);
        }
    });
    (port, requests)
}

fn reply(status: u16, header: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status} X\r\n{header}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
    );
    [head.as_bytes(), body].concat()
}

#[test]
fn only_public_addresses_are_public() {
    let refused = "0.0.0.0 10.1.2.3 100.64.0.0 100.127.255.255 127.9.9.9 169.254.1.1 172.16.0.0 \
                   172.31.255.255 192.0.0.8 192.168.1.1 198.18.0.1 198.19.255.255 203.0.113.1 \
                   224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::8.8.8.8 ::ffff:10.0.0.1 \
                   64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2001:db8::1 2002:a00:1:: fd00::1 \
                   fe80::1 ff02::1";
    let allowed = "1.1.1.1 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.20.0.0 \
                   223.5.5.5 2001:4860::1 2400:3200::1";
    for (list, expected) in [(refused, false), (allowed, true)] {
        for address in addresses(list) {
            assert_eq!(guard::is_public(address), expected, "{address}");
        }
    }
}

#[test]
fn bad_urls_are_refused_without_a_lookup() {
    let judge = |text| {
        guard::parse_url(text, None).and_then(|url| guard(guard::is_public, &[]).check_host(&url))
    };
    let refused = "file:///a ftp://a.test/ a.test http://u:p@a.test/ http://u@a.test/ \
        http://localhost/ http://A.LOCALHOST./ http://intranet/ http://a.internal/ \
        http://127.1/ http://2130706433/ http://0x7f.0.0.1/ \
        http://0177.0.0.1/ http://0x08080808/ http://１２７.0.0.1/ http://127.0.0.1./ http://[::1]/ \
        http://[::ffff:127.0.0.1]/ http://198.18.0.1/ http://";
    for url in refused.split_whitespace() {
        assert!(judge(url).is_err(), "{url}");
    }
    for url in [
        " https://a.test/路径?q=1 ",
        "http://8.8.8.8:8080/",
        "https://[2400:3200::1]/",
        "http://例子.测试/",
    ] {
        assert_eq!(judge(url), Ok(()), "{url}");
    }
}

#[tokio::test]
async fn one_private_address_refuses_the_whole_dns_answer() {
    let cases = [
        (
            "1.1.1.1",
            "8.8.8.8 2400:3200::1",
            Some("8.8.8.8 2400:3200::1"),
        ),
        ("1.1.1.1", "8.8.8.8 10.0.0.1", None),
        ("1.1.1.1", "8.8.8.8 64:ff9b::8.8.8.8", Some("8.8.8.8")),
        ("1.1.1.1", "64:ff9b::10.0.0.1", None),
        ("1.1.1.1", "198.18.0.7", None),
        ("198.18.0.2", "198.18.0.7 fd00::7", Some("198.18.0.7")),
        ("198.18.0.2", "10.0.0.1", None),
    ];
    for (known_host_answer, answer, expected) in cases {
        let checked = guard(
            guard::is_public,
            &[(guard::KNOWN_PUBLIC_HOST, known_host_answer)],
        )
        .check_answer(addresses(answer))
        .await;
        assert_eq!(checked.ok(), expected.map(addresses), "{answer}");
    }
}

#[tokio::test]
async fn a_refused_listener_is_never_reached() {
    let (port, requests) = serve(|_| reply(200, "a: b", b"private")).await;
    let strict = || guard(guard::is_public, &[("site.test", "127.0.0.1")]);
    let direct = Env::default();
    let proxy = format!("127.0.0.1:{port}");
    for env in [direct, [("HTTP_PROXY", &*proxy)].into_iter().collect()] {
        for host in ["127.0.0.1", "site.test", "localhost"] {
            let error = Fetcher::with_guard(&env, strict())
                .fetch(&format!("http://{host}:{port}/"), 0, 999)
                .await
                .unwrap_err();
            assert!(error.contains("not a public address"), "{error}");
        }
    }
    assert!(requests.lock().unwrap().is_empty());
}

#[tokio::test]
async fn each_redirect_is_checked() {
    let (port, requests) = serve(|target| match target.split_once("?to=") {
        Some((_, location)) => reply(302, &format!("location: {location}"), b""),
        None => reply(200, "a: b", b"public"),
    })
    .await;
    // As a proxy, the listener plays every public site; as an address, it is private.
    let env = [("HTTP_PROXY".to_owned(), format!("http://127.0.0.1:{port}"))]
        .into_iter()
        .collect();
    let fetcher = Fetcher::with_guard(
        &env,
        guard(guard::is_public, &[("inner.test", "127.0.0.1")]),
    );
    for host in ["127.0.0.1", "inner.test", "2130706433", "u:p@far.test"] {
        let url = format!("http://far.test/?to=http://{host}:{port}/");
        assert!(fetcher.fetch(&url, 0, 999).await.is_err(), "{host}");
    }
    assert_eq!(requests.lock().unwrap().len(), 4);
    assert_eq!(
        fetcher
            .fetch("http://far.test/?to=/b", 0, 999)
            .await
            .unwrap(),
        "[Redirected to http://far.test/b]\npublic"
    );
}

#[tokio::test]
async fn every_kind_of_response_gives_a_clear_result() {
    let gbk = |text: &str| encoding_rs::GBK.encode(text).0.into_owned();
    let (port, _) = serve(move |target| match target {
        "/header" => reply(
            200,
            "content-type: text/plain; charset=GBK",
            &gbk("登录超时"),
        ),
        "/meta" => reply(
            200,
            "content-type: text/html",
            &gbk("<meta charset='gb2312'><p>登录超时"),
        ),
        "/undeclared" => reply(200, "content-type: text/plain", &gbk("登录超时")),
        "/utf8" => reply(200, "content-type: text/plain", "登录超时".as_bytes()),
        "/bom" => reply(200, "content-type: text/plain", b"\xff\xfeo\0k\0"),
        "/pdf" => reply(200, "content-type: application/pdf", b"%PDF"),
        "/bytes" => reply(200, "content-type: application/octet-stream", b"a\0b"),
        "/loop" => reply(301, "location: /loop", b""),
        "/empty" => reply(200, "content-type: text/html", b"<script>go()</script>"),
        "/endless" => [
            &b"HTTP/1.1 200 OK\r\n\r\n"[..],
            &vec![b'x'; MAX_BODY_BYTES + 1],
        ]
        .concat(),
        _ => reply(404, "content-type: text/html", b"<p>No such page"),
    })
    .await;
    let cases = [
        ("header", Ok("登录超时")),
        ("meta", Ok("登录超时")),
        ("undeclared", Ok("\u{fffd}")),
        ("utf8", Ok("登录超时")),
        ("bom", Ok("ok")),
        ("empty", Ok("no text")),
        ("endless", Ok("Only the first 5 MB")),
        ("pdf", Err("application/pdf, not text")),
        ("bytes", Err("binary")),
        ("loop", Err("more than 10 times")),
        ("missing", Err("404 Not Found")),
    ];
    let fetcher = fetcher(&[]);
    for (path, expected) in cases {
        let url = format!("http://site.test:{port}/{path}");
        let result = fetcher.fetch(&url, 0, 500).await;
        match (result, expected) {
            (Ok(text), Ok(part)) | (Err(text), Err(part)) if text.contains(part) => {
                assert!(text.len() <= 500)
            }
            (outcome, _) => panic!("{path}: {outcome:?}"),
        }
    }
}

#[tokio::test]
async fn a_stalled_body_times_out() {
    let (port, _) = serve(|_| b"HTTP/1.1 200 OK\r\n\r\nstart".into()).await;
    let fetcher = Fetcher {
        timeout: Duration::from_millis(200),
        ..fetcher(&[])
    };
    let url = format!("http://site.test:{port}/");
    let error = fetcher.fetch(&url, 0, 500).await.unwrap_err();
    assert!(error.contains("took over"));
}

#[test]
fn no_proxy_covers_domains_and_ranges() {
    let fetcher = fetcher(&[
        ("https_proxy", "socks5://proxy.test:1080"),
        ("NO_PROXY", "a.test, .b.test,8.8.0.0/16,1.1.1.1"),
    ]);
    let proxy = |url: String| {
        fetcher
            .proxies
            .for_url(&url.parse().unwrap())
            .map(Secret::expose)
    };
    for host in ["a.test", "x.a.test", "b.test", "8.8.4.4", "1.1.1.1"] {
        assert_eq!(proxy(format!("https://{host}/")), None, "{host}");
    }
    for host in ["xa.test", "8.9.0.0"] {
        assert_eq!(
            proxy(format!("https://{host}/")),
            Some("socks5h://proxy.test:1080")
        );
        assert_eq!(proxy(format!("http://{host}/")), None);
    }
}

#[test]
fn no_proxy_ranges_may_be_ipv6_or_have_host_bits() {
    let fetcher = fetcher(&[
        ("https_proxy", "proxy.test:1080"),
        (
            "NO_PROXY",
            "2400:3200::/32,8.8.8.8/24,9.9.9.9/33,[2001:4860::1]",
        ),
    ]);
    let cases = [
        ("[2400:3200::1]", true),
        ("[2400:3201::1]", false),
        ("[2001:4860::1]", true),
        ("8.8.8.1", true),
        ("9.9.9.9", false),
    ];
    for (host, is_direct) in cases {
        let url = format!("https://{host}/").parse().unwrap();
        assert_eq!(fetcher.proxies.for_url(&url).is_none(), is_direct, "{host}");
    }
}

#[test]
fn html_becomes_readable_text() {
    let cases = [
        (
            "<title>T</title><style>p{}</style><h2> A\n b</h2><p>c &amp; <b>d</b>e",
            "T\n\n## A b\n\nc & de",
        ),
        (
            "See <a href=../x> <code>x</code> </a>or <a href=#y>y</a>.",
            "See [`x`](https://a.test/x) or y.",
        ),
        ("<ol><li>a<ul><li>b</ul><li>c</ol>", "1. a\n  - b\n2. c"),
        (
            "<pre><code>if a &lt; b:\n  go()\n</code></pre>x",
            "```\nif a < b:\n  go()\n```\n\nx",
        ),
        (
            "<table><tr><th>a<th>b<th>c<tr><td>1<td><td>3</table>",
            "| a | b | c\n| 1 | | 3",
        ),
        (
            "<script>if (a<b) '<p>'</script><nav><nav>m</nav>m</nav><svg/>正文",
            "正文",
        ),
    ];
    for (source, expected) in cases {
        assert_eq!(
            html::to_text(source, &"https://a.test/docs/page".parse().unwrap()),
            expected
        );
    }
    assert_eq!(
        html::to_text(
            &("<div>".repeat(50_000) + "x"),
            &"https://a.test/".parse().unwrap()
        ),
        "x"
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn pages_add_up_to_the_text(whole in "[a登🙂\n]{1,400}", max_chars in 90..200usize) {
        let mut seen = String::new();
        while seen.len() < whole.len() {
            let page = text::page(&whole, seen.chars().count(), max_chars).unwrap();
            prop_assert!(page.chars().count() <= max_chars);
            seen += page.split("\n[").next().unwrap();
        }
        prop_assert_eq!(seen, whole);
    }

    #[test]
    fn no_ipv6_wrapping_of_an_address_is_public(bits: u32) {
        let inner = u128::from(bits);
        let mapped = 0xffff << 32 | inner;
        let nat64 = 0x64_ff9b << 96 | inner;
        let six_to_four = 0x2002 << 112 | inner << 80;
        for wrapped in [inner, mapped, nat64, six_to_four] {
            prop_assert!(!guard::is_public(IpAddr::V6(wrapped.into())));
        }
    }

    #[test]
    fn malformed_html_never_panics(
        soup in "(</?(a|pre|li|ol|td|svg|code|h1|base)( href=x)?/?>|[登 <&]){0,40}"
    ) {
        html::to_text(&soup, &"https://a.test/".parse().unwrap());
    }
}
