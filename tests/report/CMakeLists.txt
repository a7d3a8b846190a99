lockstep_add_tests(report FOLDERS . PRIVATE lockstep_report nlohmann_json::nlohmann_json)
