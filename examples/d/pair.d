// With the multivalue feature a slice is returned as two values, its length and its address: () -> (i32, i32).
extern(C) export const(int)[] pair() { return (cast(int*)2)[0 .. 1]; }
