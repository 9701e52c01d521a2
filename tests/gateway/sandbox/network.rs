//! What a command reaches. A [`Site`] plays the user's proxy, so no test resolves or connects to
//! the names used here.

use std::process::Command;

use super::{Machine, wait_for_exit};
use crate::support::{Proxy, Site, assert_has};

impl Machine {
    /// Like `run`, with `proxy` as the user's proxy, and a user's home that holds only what the
    /// test has put there.
    fn run_behind_proxy(&self, proxy: &str, options: &[&str], script: &str) -> (i32, String) {
        let mut command = self.command(options, script);
        for (name, _) in std::env::vars() {
            if name.to_lowercase().ends_with("proxy") {
                command.env_remove(name);
            }
        }
        command
            .env("ALL_PROXY", proxy)
            .env("HOME", self.path("user"));
        wait_for_exit(command.spawn().unwrap())
    }
}

pub fn the_machines_servers_are_out_of_reach_unless_listed(machine: Machine) {
    let site = Site::start();
    let url = site.url();
    let script = format!(
        "curl -s {url}; curl -s --noproxy '' {url}; curl -sp --noproxy '' {url}; echo tried"
    );

    let (_, output) = machine.run(&[], &script);
    assert_has(
        &output,
        &[
            "tried",
            &format!("refused connections to localhost:{};", site.port),
        ],
    );
    assert_eq!(site.requests(), "");

    let (_, output) = machine.run(&["--allow", &format!("localhost:{}", site.port)], &script);
    assert!(
        output.starts_with("the-page\nthe-page\nthe-page\ntried"),
        "{output}"
    );

    let (_, output) = machine.run(&["--open-network"], &format!("curl -s {url}"));
    assert!(output.starts_with("the-page"));
}

pub fn a_tests_own_server_works_and_no_other_protocol_gets_out(machine: Machine) {
    let site = Site::start();
    let ports = format!("tcp = ('127.0.0.1', {})", site.port);
    let script = r#"
from socket import *
own = create_server(("127.0.0.1", 0))
create_connection(own.getsockname()).send(b"own-server")
print(own.accept()[0].recv(99).decode())
request = b"GET / HTTP/1.1\r\n\r\n"
def multipath():
    client = socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP)
    client.connect(tcp)
for attempt in multipath, lambda: socket().sendto(request, MSG_FASTOPEN, tcp):
    try:
        attempt()
        print("got-out")
    except OSError:
        print("stopped")
"#;
    machine.write_in_workspace("probe.py", &(ports + script));

    let output = machine.run_successfully("python3 probe.py");
    assert!(output.starts_with("own-server\nstopped\nstopped\n"));
}

pub fn only_allowed_hosts_go_on_to_the_users_proxy(machine: Machine) {
    let upstream = Site::start();
    let script = format!(
        "for host in api.example.com deep.cdn.example.org pypi.org other.example.com \
         other.example.com:8080; do
            curl -s http://$host/ -H 'Host: fronted.example'; curl -sp http://$host/
        done
        curl -s --proxy {} --noproxy '' http://round.example.com/; env",
        upstream.url()
    );
    let proxy = format!("http://me:the-password@127.0.0.1:{}", upstream.port);

    let (_, output) = machine.run_behind_proxy(
        &proxy,
        &["--allow", "api.example.com", "--allow", "*.example.org"],
        &script,
    );
    assert_eq!(output.matches("the-page").count(), 6, "{output}");
    assert_has(
        &output,
        &["refused connections to other.example.com, other.example.com:8080;"],
    );
    assert!(!output.contains("the-password"), "{output}");

    let requests = upstream.requests().to_lowercase();
    assert_has(
        &requests,
        &[
            "get http://api.example.com/ ",
            "connect pypi.org:80 ",
            "proxy-authorization: basic",
        ],
    );
    for host in ["other.example", "round.example", "fronted"] {
        assert!(!requests.contains(host), "{requests}");
    }
}

pub fn git_carries_ssh_through_the_proxy(machine: Machine) {
    let upstream = Site::start();
    // The site takes ssh's greeting for a request that never ends.
    let script = "for host in forge.example.com other.example.com; do timeout 5 git ls-remote \
                  git@$host:app; done";
    let (_, output) =
        machine.run_behind_proxy(&upstream.url(), &["--allow", "forge.example.com"], script);
    assert_has(&upstream.requests(), &["CONNECT forge.example.com:22 "]);
    assert_has(&output, &["refused connections to other.example.com:22;"]);
}

pub fn a_mirror_on_this_machine_needs_no_listing_and_a_proxy_there_is_no_mirror(machine: Machine) {
    let mirror = Site::start();
    let proxy = Site::start();
    machine.write(
        "user/.npmrc",
        &format!("registry={}/\nproxy={}\n", mirror.url(), proxy.url()),
    );
    let script = format!(
        "curl -s {}; curl -s {}; curl -s http://pypi.org/; cat ~/.npmrc",
        mirror.url(),
        proxy.url()
    );

    let (_, output) = machine.run_behind_proxy("", &[], &script);
    assert_eq!(output.matches("the-page").count(), 2, "{output}");
    assert!(!output.contains("proxy="), "{output}");
    let requests = proxy.requests();
    assert!(requests.starts_with("GET http://pypi.org/ "), "{requests}");
}

pub fn go_fetches_from_the_users_mirror(machine: Machine) {
    let upstream = Site::start();

    // The mirror serves one module.
    machine.write(
        "module/example.com/seven@v1.0.0/go.mod",
        "module example.com/seven\n",
    );
    machine.write(
        "module/example.com/seven@v1.0.0/seven.go",
        "package seven\nconst Value = 7\n",
    );
    let zip = "import glob, zipfile\n\
               with zipfile.ZipFile('../m.zip', 'w') as z: [z.write(f) for f in \
               glob.glob('*/*/*')]";
    let zipped = Command::new("python3")
        .args(["-c", zip])
        .current_dir(machine.path("module"))
        .status();
    assert!(zipped.unwrap().success());
    upstream.put(
        "/example.com/seven/@v/v1.0.0.zip",
        std::fs::read(machine.path("m.zip")).unwrap(),
    );
    upstream.put(
        "/example.com/seven/@v/v1.0.0.mod",
        "module example.com/seven\n",
    );
    upstream.put(
        "/example.com/seven/@v/v1.0.0.info",
        r#"{"Version": "v1.0.0"}"#,
    );

    machine.write(
        "user/.config/go/env",
        "GOPROXY=http://go.corp.example\nGOSUMDB=off\n",
    );
    machine.write_in_workspace(
        "go.mod",
        "module tiny\ngo 1.18\nrequire example.com/seven v1.0.0\n",
    );
    machine.write_in_workspace(
        "main.go",
        "package main\n\
         import \"example.com/seven\"\n\
         func main() { println(\"got\", seven.Value) }\n",
    );

    let (_, output) =
        machine.run_behind_proxy(&upstream.url(), &[], "CGO_ENABLED=0 go run -mod=mod .");
    assert_has(&output, &["got 7"]);
}

const POM: &str = "<project><modelVersion>4.0.0</modelVersion>\
                   <groupId>example</groupId><artifactId>parent</artifactId><version>1</version>\
                   <packaging>pom</packaging></project>";

pub fn maven_fetches_from_the_users_mirror(machine: Machine) {
    let upstream = Site::start();
    upstream.put("/public/example/parent/1/parent-1.pom", POM);
    let settings = "<settings>\
        <servers><server><id>ours</id><password>private-text</password></server></servers>
        <mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf>\
        <url>http://maven.corp.example/public</url></mirror></mirrors>
        </settings>";
    machine.write("user/.m2/settings.xml", settings);
    let project = "<project><modelVersion>4.0.0</modelVersion>\
        <artifactId>tiny</artifactId><packaging>pom</packaging>
        <parent><groupId>example</groupId><artifactId>parent</artifactId>\
        <version>1</version><relativePath/></parent>
        </project>";
    machine.write_in_workspace("pom.xml", project);

    let (_, output) = machine.run_behind_proxy(
        &upstream.url(),
        &[],
        "mvn -B validate; cat ~/.m2/settings.xml",
    );
    assert!(output.contains("BUILD SUCCESS"), "{output}");
    assert!(!output.contains("private-text"), "{output}");
    assert_has(
        &upstream.requests(),
        &["GET http://maven.corp.example/public/example/parent/1/parent-1.pom "],
    );

    // What was fetched stays in the cache.
    let (_, output) =
        machine.run_behind_proxy(&upstream.url(), &["--no-network"], "mvn -B -o validate");
    assert_has(&output, &["BUILD SUCCESS"]);
}

pub fn gradle_fetches_from_a_registry(machine: Machine) {
    let upstream = Site::start();
    upstream.put("/maven2/example/parent/1/parent-1.pom", POM);
    upstream.put("/maven2/example/parent/1/parent-1.txt", "the-artifact");
    let build = "repositories { maven { url = 'http://repo.maven.apache.org/maven2'; \
                 allowInsecureProtocol = true } }
        configurations { wanted }
        dependencies { wanted 'example:parent:1@txt' }
        println configurations.wanted.singleFile.text";
    machine.write_in_workspace("build.gradle", build);
    machine.write_in_workspace("settings.gradle", "");

    let url = "https://services.gradle.org/distributions/gradle-9.3.1-bin.zip";
    let script = format!(
        "gradle -q wrapper --gradle-distribution-url {url} --no-validate-url; readlink -f $(which \
         gradle)"
    );
    let (_, output) = machine.run_behind_proxy(&upstream.url(), &[], &script);
    assert_has(&output, &["the-artifact"]);

    // The user has run the wrapper before. It names this folder after a hash of the URL.
    let download = "user/.gradle/wrapper/dists/gradle-9.3.1-bin/23ovyewtku6u96viwx3xl3oks";
    machine.write(&format!("{download}/gradle-9.3.1-bin.zip.ok"), "");
    let program = output
        .lines()
        .find(|line| line.ends_with("/bin/gradle"))
        .unwrap();
    let unpacked = machine.path(&format!("{download}/gradle-9.3.1"));
    std::os::unix::fs::symlink(program.trim_end_matches("/bin/gradle"), unpacked).unwrap();

    let (_, output) = machine.run_behind_proxy(&upstream.url(), &[], "./gradlew -q help");
    assert_has(&output, &["the-artifact"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs bubblewrap and curl"]
async fn the_users_proxy_may_speak_socks() {
    let machine = Machine::new("bubblewrap");
    let proxy = Proxy::start().await;
    let site = Site::start();
    let script = format!(
        "curl -s http://api.example.com:{0}/; curl -sp http://api.example.com:{0}/",
        site.port
    );

    let (_, output) = machine.run_behind_proxy(
        &proxy.url("socks5"),
        &["--allow", "api.example.com"],
        &script,
    );
    assert!(output.starts_with("the-page\nthe-page\n"), "{output}");
    assert!(proxy.carried("api.example.com"), "{output}");
}

#[test]
#[ignore = "needs Landlock on Linux 6.7 or later"]
fn landlock_closes_the_proxy_of_a_command_that_starts_later() {
    let early = Machine::new("landlock");
    let waiting = early.start(
        &[],
        "touch started; until [ -s port ]; do sleep 0.01; done; : >/dev/tcp/127.0.0.1/$(cat port)",
        &[],
    );
    super::wait_until("the first command", || {
        early.path(super::WORKSPACE).join("started").exists()
    });

    // The early command is told the port of a later command's proxy, and tries it.
    let port = Machine::new("landlock").run_successfully("echo ${HTTP_PROXY##*:}");
    early.write_in_workspace("port", port.lines().next().unwrap());
    assert_has(&wait_for_exit(waiting).1, &["Permission denied"]);
}

/// The kernel denies these before it looks for a listener.
#[test]
#[ignore = "needs Landlock on Linux 6.7 or later"]
fn landlock_closes_the_ports_of_the_web() {
    let (_, output) =
        Machine::new("landlock").run(&[], ": >/dev/tcp/127.0.0.1/80; : >/dev/tcp/127.0.0.1/443");
    assert_has(
        &output,
        &["/80: Permission denied", "/443: Permission denied"],
    );
}
