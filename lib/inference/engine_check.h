// The check `engine`: the installed FreeToken reads a model's config and tokenizer, and builds the
// model without weights. Our own copy of its rules may lag behind it, and has fewer families.
#pragma once

#include <atomic>
#include <future>
#include <string>
#include <vector>

#include "base/context.h"
#include "checkpoint/report.h"
#include "inference/engine_python.h"
#include "inputs/model_folder.h"

namespace checkpoint::inference {

struct EngineRequest {
  std::string python;
  bool is_ftw = false;  // only an FTW directory has the tensors as the engine's model takes them
  bool was_asked_for = false;  // if not, a Python without FreeToken is no finding
  std::vector<std::string> serve_flags;
};

// Python takes seconds to start, so it works from construction on, beside the caller. Destruction
// ends it.
class EngineCheck {
 public:
  // `model` must be on this machine's disk. It and `context` must outlive this object.
  EngineCheck(const ModelFolder& model, EngineRequest request, const Context& context);
  EngineCheck(const EngineCheck&) = delete;
  EngineCheck& operator=(const EngineCheck&) = delete;
  ~EngineCheck() { is_abandoned_ = true; }

  // Waits for the engine, and records the check. Call it once.
  void finish(Report& report);

 private:
  const ModelFolder& model_;
  EngineRequest request_;
  std::atomic<bool> is_abandoned_ = false;
  std::future<ScriptReply> reply_;  // last, since its destructor waits for the thread
};

}  // namespace checkpoint::inference
