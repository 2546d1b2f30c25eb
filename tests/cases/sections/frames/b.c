int outside(int x) { volatile char buffer[300]; return buffer[x]; }
