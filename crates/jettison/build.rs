fn main() {
    // The binary embeds this directory, and cargo would not notice a new file in it.
    println!("cargo::rerun-if-changed=examples");
}
