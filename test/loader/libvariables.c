/* A library that keeps a driver function in a variable of the function's own name. */
void *cuMemHostUnregister;

void *variable_exchange(void *value)
{
    void *old = cuMemHostUnregister;
    cuMemHostUnregister = value;
    return old;
}
