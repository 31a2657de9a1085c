"""Native code for the host CPU, through LLVM."""
