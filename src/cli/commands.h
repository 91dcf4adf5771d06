#pragma once

#include <CLI/CLI.hpp>

// Each function adds one subcommand, whose callback does the work. A callback reports wrong use by
// throwing std::invalid_argument (exit status 2) and any other failure by another std::exception
// (status 1). CLI::RuntimeError exits with a chosen status and no message.
namespace weft::cli {

void add_sim_command(CLI::App& app);
void add_predict_command(CLI::App& app);
void add_ui_command(CLI::App& app);

}  // namespace weft::cli
