// A reusable stack to run one function at a time on, which AddressSanitizer is told about.
#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>
#include <functional>
#include <memory>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace covey::stand_in {

// Boost's higher-level fiber supports the sanitizer only through ucontext, whose system call on every
// switch is too slow for one switch per tensor-core instruction.
class Fiber {
 public:
  Fiber() : context_(boost::context::detail::make_fcontext(stack_.get() + kStackBytes, kStackBytes, enter)) {}

  // The last body must have returned. `body` must outlive its run.
  void start(const std::function<void()>& body) { body_ = &body; }

  // Runs the body until it yields or returns.
  void resume() { context_ = jump(context_, stack_.get(), kStackBytes); }

  // From inside the body.
  void yield() {
    caller_ = jump(caller_, caller_stack_, caller_stack_bytes_, &caller_stack_, &caller_stack_bytes_);
  }

 private:
  using Context = boost::context::detail::fcontext_t;

  static constexpr size_t kStackBytes = size_t{64} << 10;

  static void enter(boost::context::detail::transfer_t from) {
    Fiber& self = *static_cast<Fiber*>(from.data);
    self.caller_ = from.fctx;
    arrived(nullptr, &self.caller_stack_, &self.caller_stack_bytes_);
    while (true) {
      (*self.body_)();
      self.yield();
    }
  }

  Context jump(Context target, const void* stack, size_t bytes, const void** back_from = nullptr,
               size_t* back_bytes = nullptr) {
    void* saved = leaving_for(stack, bytes);
    Context back = boost::context::detail::jump_fcontext(target, this).fctx;
    arrived(saved, back_from, back_bytes);
    return back;
  }

#ifdef __SANITIZE_ADDRESS__
  static void* leaving_for(const void* stack, size_t bytes) {
    void* saved = nullptr;
    __sanitizer_start_switch_fiber(&saved, stack, bytes);
    return saved;
  }
  static void arrived(void* saved, const void** from, size_t* bytes) {
    __sanitizer_finish_switch_fiber(saved, from, bytes);
  }
#else
  static void* leaving_for(const void* /*stack*/, size_t /*bytes*/) {
    return nullptr;
  }
  static void arrived(void* /*saved*/, const void** /*from*/, size_t* /*bytes*/) {}
#endif

  std::unique_ptr<std::byte[]> stack_ = std::make_unique<std::byte[]>(kStackBytes);
  Context context_;
  Context caller_ = nullptr;
  const void* caller_stack_ = nullptr;
  size_t caller_stack_bytes_ = 0;
  const std::function<void()>* body_ = nullptr;
};

}  // namespace covey::stand_in
