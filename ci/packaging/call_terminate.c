/* conda-forge's oneDNN needs one symbol that libstdc++ gained in GCC 14.
 * Supplying it lets the wheel use the system's libstdc++, from GCC 11 on. */

void *__cxa_begin_catch(void *exception);
_Noreturn void std_terminate(void) __asm__("_ZSt9terminatev");
_Noreturn void __cxa_call_terminate(void *exception);

void __cxa_call_terminate(void *exception) {
    if (exception) __cxa_begin_catch(exception);
    std_terminate();
}
