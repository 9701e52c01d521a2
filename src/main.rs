//! The `botfleet` binary. All of its code is in the library.

fn main() -> std::process::ExitCode {
    botfleet::main()
}
