"""Elementary functions that give the same bits in scalar and in vector code."""
