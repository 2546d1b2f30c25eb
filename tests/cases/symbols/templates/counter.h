template <class T> struct Counter {
    static T total;
    virtual T add(T amount) { return total += amount; }
};
template <class T> T Counter<T>::total = 1;
int other();
