inline int &calls() { static int count; return count; }
struct Shape { virtual int sides() { return ++calls(); } virtual ~Shape() {} };
template <class T> struct Counted { static inline int made = ++calls(); };
int from_native(Shape *);
