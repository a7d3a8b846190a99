#include "common/exchange/registry.h"

#include <unistd.h>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/module/module.h"

namespace lockstep {

bool is_plugin_path(const std::string& name) { return name.find('/') != std::string::npos || name.ends_with(".so"); }

void Registry::add(Backend backend) {
  if (!backend.create) throw InputError(fmt::format("the backend {} has no create()", in_quotes(backend.name)));
  const auto module =
      std::ranges::find_if(entries_, [&](const Entry& known) { return known.name == backend.name && !known.backend; });
  Entry entry{backend.name, backend.summary, {}, std::move(backend)};
  (module == entries_.end() ? entries_.emplace_back() : *module) = std::move(entry);
}

void Registry::add_module(const std::string& name, const std::string& summary, const std::string& needs) {
  entries_.push_back({name, summary, needs, std::nullopt});
}

Backend Registry::load(const std::string& path) {
  // Without a slash the loader would search the system's folders.
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  const auto* plugin = static_cast<const Plugin*>(load_symbol(file, "lockstep_plugin"));
  if (plugin == nullptr) throw InputError(in_quotes(path) + " is not a lockstep plug-in: it has no LOCKSTEP_PLUGIN");
  if (plugin->version != kPluginVersion) {
    throw InputError(fmt::format("{} was built for plug-in version {}, but this lockstep has version {}: rebuild it",
                                 in_quotes(path), plugin->version, kPluginVersion));
  }
  Registry own;
  plugin->register_backend(own);
  if (own.entries_.size() != 1 || !own.entries_[0].backend) {
    throw InputError(fmt::format("{} must add one backend, not {}", in_quotes(path), own.entries_.size()));
  }
  return std::move(*own.entries_[0].backend);
}

Registry::Listing Registry::resolve(Entry& entry) {
  Listing listing{entry.name, entry.summary, nullptr, {}};
  try {
    if (!entry.backend) {
      const std::string path = module_path(entry.name);
      if (access(path.c_str(), F_OK) != 0)
        throw InputError("this build lacks it: install " + entry.needs + " and rebuild");
      entry.backend = load(path);
    }
    listing.backend = &*entry.backend;
    if (entry.backend->obstacle) listing.obstacle = entry.backend->obstacle();
  } catch (const InputError& error) {
    listing.obstacle = error.what();
  }
  return listing;
}

const Backend& Registry::find(const std::string& name) {
  auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry == entries_.end() && is_plugin_path(name)) {
    Backend backend = load(name);
    entry = entries_.insert(entries_.end(), {name, backend.summary, {}, std::move(backend)});
  }
  if (entry == entries_.end()) {
    std::vector<std::string> names;
    names.reserve(entries_.size());
    for (const Entry& known : entries_) names.push_back(known.name);
    throw InputError(unknown_name("backend", name, names));
  }
  const Listing listing = resolve(*entry);
  if (!listing.obstacle.empty()) throw InputError(fmt::format("{} cannot run: {}", printable(name), listing.obstacle));
  return *listing.backend;
}

std::vector<Registry::Listing> Registry::list() {
  std::vector<Listing> listings;
  listings.reserve(entries_.size());
  for (Entry& entry : entries_) listings.push_back(resolve(entry));
  return listings;
}

}  // namespace lockstep
