// The blocks that a layer is made of. Each keeps what it needs of the tokens before.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "inference/workbench.h"

namespace checkpoint::inference {

class Block {
 public:
  virtual ~Block() = default;
  // From [tokens, hidden] to the same, in scratch memory.
  virtual Grid apply(const Step& step, Grid in) = 0;
};

// As layer and number.
using ExpertSet = std::set<std::pair<std::size_t, std::size_t>>;

// The workbench, and the set of experts used, must outlive the block.
std::unique_ptr<Block> make_attention(Workbench& bench, const std::string& module,
                                      std::size_t window);
std::unique_ptr<Block> make_delta_net(Workbench& bench, const std::string& module);
std::unique_ptr<Block> make_dense(Workbench& bench, const std::string& module);
std::unique_ptr<Block> make_experts(Workbench& bench, const std::string& module, std::size_t layer,
                                    ExpertSet& used);

// How a block reads from the residual and adds to it: through a norm, or a hyper-connection.
class Connection {
 public:
  virtual ~Connection() = default;
  virtual Grid read(std::size_t tokens, Grid residual) = 0;
  // For the tokens last read, within the same scope.
  virtual void write(std::size_t tokens, Grid output, Grid residual) = 0;
};

std::unique_ptr<Connection> make_norm_connection(Workbench& bench, const std::string& module);
// The one before the output head does not write.
std::unique_ptr<Connection> make_hyper_connection(Workbench& bench, const std::string& module,
                                                  bool writes);

}  // namespace checkpoint::inference
