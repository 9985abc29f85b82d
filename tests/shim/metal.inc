// Calls the Metal kernel in the file TEXT.

#include TEXT

extern "C" void entry(void* const* buffers, const Numbers* numbers, unsigned group, unsigned self,
                      void (*barrier)()) {
  wait_for_group = barrier;
  call<count_parameters(run) - 3>(run, buffers, *numbers, group, self);
}
