extern (C) export int answer() { return 42; }
