fn main() -> std::process::ExitCode {
    botfleet::main()
}
