//! Compiles the `.proto` files, with no need for `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["packet.proto", "entry.proto"], ["proto"])?;
    Ok(prost_build::Config::new().bytes(["."]).compile_fds(descriptors)?)
}
