//! The mirror's `.git/config`: written anew from a few of the repository's settings, with no login
//! in any address.

use super::Mirror;
use crate::host::git::Result;

const KEPT: &str = r"^(remote\..*\.(url|pushurl|fetch)|branch\..*\.(remote|merge)|core\.(autocrlf|eol)|user\.(name|email))$";
/// The copy of an index must know the copy of a file by its size and time alone. LFS gets a store
/// that it can write.
const FIXED: &str = r#"[core]
	checkStat = minimal
	trustCtime = false
[filter "lfs"]
	clean = git -c lfs.storage=\"$TMPDIR/lfs\" lfs clean -- %f
"#;

pub async fn filtered(mirror: &Mirror) -> Result<String> {
    let format = mirror
        .in_project()
        .args(["rev-parse", "--show-object-format"])
        .run()
        .await?;
    let mut text = String::from(FIXED);
    if format != "sha1" {
        text += &format!(
            "[core]\n\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = {format}\n"
        );
    }
    for (key, value) in mirror.in_project().settings_matching(KEPT).await? {
        text.extend(entry(&key, &value));
    }
    Ok(text)
}

fn entry(key: &str, value: &str) -> Option<String> {
    let (section, name) = key.rsplit_once('.')?;
    let is_an_address = ["url", "pushurl", "remote"].contains(&name);
    let value = if is_an_address {
        without_login(value)?
    } else {
        value.into()
    };
    let heading = match section.split_once('.') {
        // A partial fetch from an address makes a remote that is named by it.
        Some((_, remote)) if remote.contains(':') => return None,
        Some((kind, name)) => format!("{kind} {}", quoted(name)),
        None => section.into(),
    };
    Some(format!("[{heading}]\n\t{name} = {}\n", quoted(&value)))
}

fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', r"\\")
            .replace('"', r#"\""#)
            .replace('\n', r"\n")
    )
}

/// `None` for a helper's address, which may hold anything.
fn without_login(address: &str) -> Option<String> {
    if address
        .split('[')
        .next()
        .is_some_and(|before_ipv6| before_ipv6.contains("::"))
    {
        return None;
    }
    let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
    // The last `@`, since a password may hold a `/` or an `@` that nobody escaped.
    let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let place = place.split(['?', '#']).next().unwrap_or_default();
    // For ssh a user's name is part of the address. For any other scheme it may be a token.
    let user = login.split(':').next().unwrap_or_default();
    let keeps_user = !user.is_empty() && (scheme.is_empty() || scheme.contains("ssh"));
    let user = if keeps_user {
        format!("{user}@")
    } else {
        String::new()
    };
    Some(if scheme.is_empty() {
        format!("{user}{place}")
    } else {
        format!("{scheme}://{user}{place}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_its_place_and_loses_its_login() {
        let cases = [
            (
                "https://me:token@forge.example/app.git",
                Some("https://forge.example/app.git"),
            ),
            (
                "https://token@forge.example/app.git",
                Some("https://forge.example/app.git"),
            ),
            (
                "https://me:to/k@en@forge.example/app.git",
                Some("https://forge.example/app.git"),
            ),
            (
                "https://forge.example/app.git?private_token=token",
                Some("https://forge.example/app.git"),
            ),
            (
                "ssh://deploy:token@forge.example:22/app.git",
                Some("ssh://deploy@forge.example:22/app.git"),
            ),
            (
                "git@forge.example:team/app.git",
                Some("git@forge.example:team/app.git"),
            ),
            ("../app.git", Some("../app.git")),
            ("origin", Some("origin")),
            ("ext::sshpass -p token ssh [::1] %S app", None),
            ("s3::key:token", None),
        ];
        for (address, expected) in cases {
            assert_eq!(without_login(address).as_deref(), expected, "{address}");
        }
        assert_eq!(
            entry("remote.https://token@forge.example/app.fetch", "x"),
            None
        );
    }
}
