//! Images made of local binaries, in the archive format of `docker save`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use serde_json::json;
use tar::{Builder, EntryType, Header};

/// As process 1, a bare `sleep` would ignore SIGTERM and sit out the pod's grace period.
const IDLE: &str = "trap 'exit 0' TERM; while :; do sleep 3600 & wait; done";

/// What an image has beside busybox.
#[derive(Default)]
pub(super) struct Contents {
    /// Static ones.
    pub binaries: Vec<PathBuf>,
    /// May be linked dynamically.
    pub program: Option<PathBuf>,
    pub entrypoint: Vec<String>,
}

pub(super) fn archive(reference: &str, busybox: &Path, contents: &Contents) -> io::Result<Vec<u8>> {
    let layer = layer(busybox, contents)?;
    let digest = ring::digest::digest(&ring::digest::SHA256, &layer);
    let digest: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let start = match &contents.entrypoint[..] {
        [] => json!({"Env": ["PATH=/bin"], "Cmd": ["/bin/sh", "-c", IDLE]}),
        entrypoint => json!({"Env": ["PATH=/bin"], "Entrypoint": entrypoint}),
    };
    let config = json!({
        "os": "linux",
        "architecture": architecture,
        "config": start,
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
    });
    let manifest = json!([{"Config": "config", "RepoTags": [reference], "Layers": ["layer"]}]);

    let mut tar = Builder::new(Vec::new());
    for (name, content) in [
        ("manifest.json", manifest.to_string().into_bytes()),
        ("config", config.to_string().into_bytes()),
        ("layer", layer),
    ] {
        tar.append_data(&mut header(EntryType::Regular, 0o644, &content), name, &content[..])?;
    }
    tar.into_inner()
}

fn layer(busybox: &Path, contents: &Contents) -> io::Result<Vec<u8>> {
    let mut tar = Builder::new(Vec::new());
    for (dir, mode) in [("bin", 0o755), ("tmp", 0o1777)] {
        tar.append_data(&mut header(EntryType::Directory, mode, &[]), dir, io::empty())?;
    }
    // Links first, so that a binary of the same name replaces one.
    let applets = Command::new(busybox).arg("--list").output()?.stdout;
    for applet in String::from_utf8_lossy(&applets).lines() {
        let mut link = header(EntryType::Symlink, 0o777, &[]);
        tar.append_link(&mut link, format!("bin/{applet}"), "busybox")?;
    }
    for binary in contents.binaries.iter().map(PathBuf::as_path).chain([busybox]) {
        let named = |problem: String| io::Error::other(format!("{}: {problem}", binary.display()));
        let content = fs::read(binary).map_err(|error| named(error.to_string()))?;
        if !is_static(&content) {
            return Err(named("not a statically linked 64-bit program".into()));
        }
        let path = Path::new("bin").join(binary.file_name().unwrap_or_default());
        tar.append_data(&mut header(EntryType::Regular, 0o755, &content), path, &content[..])?;
    }
    if let Some(program) = &contents.program {
        add_program(&mut tar, program)?;
    }
    tar.into_inner()
}

/// Puts the program in `/bin`, and its libraries where this machine has them.
fn add_program(tar: &mut Builder<Vec<u8>>, program: &Path) -> io::Result<()> {
    let listing = Command::new("ldd").arg(program).output()?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    let libraries = (listing.split_whitespace())
        .filter_map(|word| Some((Path::new(word), PathBuf::from(word.strip_prefix('/')?))));
    let in_bin = Path::new("bin").join(program.file_name().unwrap_or_default());
    for (source, path) in libraries.chain([(program, in_bin)]) {
        let content = fs::read(source)?;
        tar.append_data(&mut header(EntryType::Regular, 0o755, &content), path, &content[..])?;
    }
    Ok(())
}

fn header(kind: EntryType, mode: u32, content: &[u8]) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(content.len() as u64);
    header
}

/// Whether this is a 64-bit ELF program that names no loader. In an image, one that does would
/// fail with a baffling "no such file".
pub(super) fn is_static(elf: &[u8]) -> bool {
    const PT_INTERP: u32 = 3;
    let check = || {
        let table = u64::from_ne_bytes(*elf.get(32..)?.first_chunk()?);
        let count = u16::from_ne_bytes(*elf.get(56..)?.first_chunk()?);
        let segments = elf.get(usize::try_from(table).ok()?..)?.chunks(56).take(count.into());
        Some(segments.into_iter().all(|segment| !segment.starts_with(&PT_INTERP.to_ne_bytes())))
    };
    elf.starts_with(b"\x7fELF\x02") && check() == Some(true)
}
