//! A private certificate authority, for servers with TLS on loopback.

use std::path::Path;
use std::process::Command;

/// Writes `ca.pem`, and a server's `cert.pem` and `key.pem`, into `folder`.
pub fn create_certificates(folder: impl AsRef<Path>) {
    let certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let script = format!(
        "{certify} -subj /CN=ca -keyout ca.key -out ca.pem && {certify} -subj /CN=server -CA \
         ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext \
         basicConstraints=CA:FALSE -keyout key.pem -out cert.pem"
    );
    let output = Command::new("sh")
        .args(["-c", &script])
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(output.status.success());
}
