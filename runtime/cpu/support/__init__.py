"""The native libraries that compiled code calls. They are written as LLVM IR, so that users need no C compiler."""
