#include "sim/runs.h"

#include "sim/core/text_file.h"
#include "sim/scenario/study.h"

namespace weft::sim {

Scenario scenario_of(const std::string& settings) {
  Scenario scenario;
  for (const std::string& word : split(settings, " ")) {
    const std::size_t equals = word.find('=');
    apply({word.substr(0, equals), word.substr(equals + 1), "test"}, scenario);
  }
  return scenario;
}

Result run_with(const std::string& settings, const RunOptions& options) {
  return simulate(scenario_of(settings), options);
}

std::string refusal_of(const std::string& settings) {
  try {
    run_with(settings, {.memory_bytes = 1 << 30, .check_only = true});
  } catch (const std::invalid_argument& refusal) {
    return refusal.what();
  }
  return "";
}

std::string example_path(const std::string& name) {
  return WEFT_SOURCE_DIR "/examples/sim/" + name + ".toml";
}

std::vector<Result> run_example(const std::string& name) {
  const Study study = read_study(example_path(name));
  std::vector<Result> results;
  results.reserve(study.size());
  for (std::size_t index = 0; index < study.size(); ++index) {
    results.push_back(simulate(study.run(index).scenario, {.timeline = true}));
  }
  return results;
}

double mean_between(const Timeline& timeline, const std::vector<double>& values, double from_us,
                    double to_us) {
  double sum = 0;
  int count = 0;
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (timeline.time_us[index] < from_us || timeline.time_us[index] > to_us) continue;
    sum += values[index];
    ++count;
  }
  EXPECT_GT(count, 0);
  return sum / count;
}

}  // namespace weft::sim
