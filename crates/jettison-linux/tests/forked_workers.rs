//! It has its own test binary, since a process tree includes the children of every concurrent test.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use jettison_linux::process::tree::ProcessTree;

#[test]
fn memory_usage_includes_share_of_exited_workers() {
    const DATA_BYTES: u64 = 16_000_000;
    // Three workers exit after one line of input each. The fourth keeps the tree from being a single process.
    let script = format!(
        "data=$(head -c {DATA_BYTES} /dev/zero | tr '\\0' x); exec 3<&0; \
         for _ in 1 2 3; do read line <&3 & workers=\"$workers $!\"; done; sleep 60 & \
         echo; wait $workers; echo; read line; kill $!; wait"
    );
    let mut shell = Command::new("sh");
    let mut child = shell.args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut tree = ProcessTree::new(rustix::process::getpid());
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    tree.measure_usage();

    child.stdin.as_mut().unwrap().write_all(b"\n\n\n").unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let usage = tree.measure_usage();
    child.wait().unwrap();
    assert!(usage.memory_bytes >= DATA_BYTES, "{usage:?}");
}
