// Chooses a task's next schedules: first those that something speaks for, such as a win in other layouts or
// on another CPU, and then the strategy's. None is proposed twice, so a search cannot go round in circles.
#pragma once

#include <map>
#include <unordered_set>
#include <vector>

#include "kernel_tuner/search/strategy.h"

namespace graph_tune {

class Proposer {
 public:
  Proposer(const TaskTable& tasks, History& history, const std::string& strategy, uint64_t seed);

  // At most `limit`; none when the task has nothing left to try. A task without a timing gets just enough to
  // learn its cost.
  std::vector<Schedule> propose(int number, size_t limit);

 private:
  const std::vector<Schedule>& space_of(int number);
  std::vector<Schedule> seeds(int number, const std::vector<Timing>& timings);

  const TaskTable& tasks_;
  History& history_;
  Strategy* strategy_;
  std::mt19937_64 random_;
  std::map<int, std::vector<Schedule>> spaces_;
  std::map<int, std::unordered_set<uint64_t>> proposed_;
};

}  // namespace graph_tune
