//! The mirror's `.git/config`: written from a few of the repository's settings, with the
//! credentials removed from every address.

use super::Mirror;
use crate::host::git::Result;

/// Matches the keys that are copied from the repository.
const COPIED_KEYS: &str = concat!(
    r"^(remote\..*\.(url|pushurl|fetch)",
    r"|branch\..*\.(remote|merge)",
    r"|core\.(autocrlf|eol)",
    r"|user\.(name|email))$",
);
/// The copied index must recognise a copied file by its size and time alone. LFS gets a store that
/// it can write to.
const FIXED_SETTINGS: &str = r#"[core]
	checkStat = minimal
	trustCtime = false
[filter "lfs"]
	clean = git -c lfs.storage=\"$TMPDIR/lfs\" lfs clean -- %f
"#;

/// The text of the mirror's config file.
pub async fn render(mirror: &Mirror) -> Result<String> {
    let format = mirror
        .project_git()
        .args(["rev-parse", "--show-object-format"])
        .run()
        .await?;

    let mut text = String::from(FIXED_SETTINGS);
    if format != "sha1" {
        text += &format!(
            "[core]\n\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = {format}\n"
        );
    }
    for (key, value) in mirror.project_git().settings_matching(COPIED_KEYS).await? {
        if let Some(entry) = render_entry(&key, &value) {
            text += &entry;
        }
    }
    Ok(text)
}

/// One setting with its section heading, or `None` if it could hold a secret.
fn render_entry(key: &str, value: &str) -> Option<String> {
    let (section, name) = key.rsplit_once('.')?;
    let is_address = ["url", "pushurl", "remote"].contains(&name);
    let value = if is_address {
        strip_credentials(value)?
    } else {
        value.into()
    };

    let heading = match section.split_once('.') {
        // A partial fetch from an address makes a remote that is named by it.
        Some((_, remote)) if remote.contains(':') => return None,
        Some((kind, name)) => format!("{kind} {}", quote(name)),
        None => section.into(),
    };
    Some(format!("[{heading}]\n\t{name} = {}\n", quote(&value)))
}

fn quote(text: &str) -> String {
    let escaped = text
        .replace('\\', r"\\")
        .replace('"', r#"\""#)
        .replace('\n', r"\n");
    format!("\"{escaped}\"")
}

/// Returns `None` for a remote helper's address (`helper::…`), which may hold anything.
fn strip_credentials(address: &str) -> Option<String> {
    let before_ipv6 = address.split('[').next().unwrap_or_default();
    if before_ipv6.contains("::") {
        return None;
    }

    let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
    // The last `@`, since a password may hold a `/` or an `@` that nobody escaped.
    let (login, location) = rest.rsplit_once('@').unwrap_or(("", rest));
    let location = location.split(['?', '#']).next().unwrap_or_default();

    // For ssh a user's name is part of the address. For any other scheme it may be a token.
    let user = login.split(':').next().unwrap_or_default();
    let keeps_user = !user.is_empty() && (scheme.is_empty() || scheme.contains("ssh"));
    let user = if keeps_user {
        format!("{user}@")
    } else {
        String::new()
    };
    if scheme.is_empty() {
        Some(format!("{user}{location}"))
    } else {
        Some(format!("{scheme}://{user}{location}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_stripped_from_addresses() {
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
            assert_eq!(strip_credentials(address).as_deref(), expected, "{address}");
        }
        assert_eq!(
            render_entry("remote.https://token@forge.example/app.fetch", "x"),
            None
        );
    }
}
