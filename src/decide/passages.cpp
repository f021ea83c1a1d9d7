#include "decide/passages.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "jinja/printing.h"

namespace weir::decide {
namespace {

using Value = Place::Value;

constexpr int max_images = 4;
constexpr int max_placed = 4096;
constexpr ImageLimits image_limits{
    .characters = 12'000'000, .bytes = 8'000'000, .pixels = 16'000'000};

/// As `text.find`, but in linear time whatever the two hold.
std::size_t find(std::string_view text, std::string_view wanted, std::size_t from) {
  const void* at = ::memmem(text.data() + from, text.size() - from, wanted.data(), wanted.size());
  return at ? static_cast<const char*>(at) - text.data() : text.npos;
}

bool is_part(const Value& item, const char* type) {
  return item["type"] == Value(type) && item[type].is_defined();
}

}  // namespace

PassageReader::PassageReader(const Place& assets, const Parts& parts) {
  std::set<std::string_view> taken;
  for (const Place& asset : assets.members()) {
    if (asset.key().empty()) asset.refuse("value_error", "needs a reference that is not empty");
    if (asset["type"] && asset["type"].string() != "image") {
      asset["type"].refuse("literal_error", "must be 'image'");
    }
    const Place name = asset["part"];
    if (!name) {
      assets_.push_back({asset, read_image(asset["data_base64"])});
      continue;
    }
    const auto part = parts.find(std::string(name.string()));
    if (part == parts.end()) {
      name.refuse("missing", "names ", quote(name.string()), ", which is no part of the body");
    }
    taken.insert(part->first);
    assets_.push_back({asset, decode(asset, part->second, false)});
  }
  for (const auto& [name, bytes] : parts) {
    if (!taken.contains(name)) assets.refuse("missing", "has no entry for the part ", quote(name));
  }
  std::ranges::sort(assets_, std::greater(), [](const Asset& a) { return a.place.key().size(); });
}

Passage PassageReader::read(const Place& place) {
  const Value& value = place.value();
  Passage passage;
  if (value.is_string()) {
    write_text(passage, value.bytes(), false);
  } else if (value.is_dict() || value.is_sequence()) {
    write(passage, value);
  } else {
    place.refuse("string_type", "must be a string, an object or an array");
  }
  return passage;
}

Passage PassageReader::read_state(const Place& place) {
  const auto is_image = [](const Value& item) { return is_part(item, "image_url"); };
  if (!place.value().is_sequence() || std::ranges::none_of(place.value().items(), is_image)) {
    return read(place);
  }
  Passage passage;
  for (const Place& item : place.items()) {
    if (is_image(item.value())) {
      const Place url = item["image_url"];
      passage.images.push_back(
          {passage.text.size(), read_image(url.value().is_dict() ? url["url"] : url)});
    } else if (is_part(item.value(), "text")) {
      write_text(passage, item["text"].string(), false);
    } else if (item.value().is_string()) {
      write_text(passage, item.string(), false);
    } else {
      write(passage, item.value());
    }
  }
  return passage;
}

Image PassageReader::read_image(const Place& place) { return decode(place, place.string(), true); }

void PassageReader::finish() const {
  for (const Asset& asset : assets_) {
    if (asset.used) continue;
    asset.place.refuse("value_error", "is in no string of the state, instructions or criteria; ",
                       "put its reference where the image belongs");
  }
}

Image PassageReader::decode(const Place& place, std::string_view source, bool encoded) {
  if (++images_ > max_images) {
    place.refuse("too_long", "is one image too many; a request may have ", max_images);
  }
  try {
    return encoded ? decode_image_url(source, image_limits) : decode_image(source, image_limits);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_argument) throw;
    place.refuse("value_error", "is refused: ", error.what());
  }
}

void PassageReader::write(Passage& out, const Value& value) {
  std::string_view separator;
  if (value.is_string()) {
    out.text += '"';
    write_text(out, value.bytes(), true);
    out.text += '"';
  } else if (value.is_sequence()) {
    out.text += '[';
    for (const Value& item : value.items()) {
      out.text += std::exchange(separator, ", ");
      write(out, item);
    }
    out.text += ']';
  } else if (value.is_dict()) {
    out.text += '{';
    for (const auto& [key, member] : value.dict()) {
      out.text += concat(std::exchange(separator, ", "), jinja::to_json(key).bytes(), ": ");
      write(out, member);
    }
    out.text += '}';
  } else {
    out.text += jinja::to_json(value).bytes();
  }
}

void PassageReader::write_text(Passage& out, std::string_view text, bool escaped) {
  const auto append = [&](std::string_view piece) {
    escaped ? jinja::escape_json(out.text, piece) : void(out.text += piece);
  };
  std::vector<std::size_t> next;  // Where each asset's reference is next found.
  next.reserve(assets_.size());
  for (const Asset& asset : assets_) next.push_back(find(text, asset.place.key(), 0));

  std::size_t done = 0;
  for (;;) {
    const auto first = std::ranges::min_element(next);
    if (first == next.end() || *first == text.npos) return append(text.substr(done));
    Asset& asset = assets_[first - next.begin()];
    if (++placed_ > max_placed) {
      asset.place.refuse("too_long", "is found in over ", max_placed,
                         " places; give it a reference that the text does not otherwise hold");
    }
    append(text.substr(done, *first - done));
    out.images.push_back({out.text.size(), asset.image});
    asset.used = true;
    done = *first + asset.place.key().size();
    for (std::size_t i = 0; i < next.size(); ++i) {
      if (next[i] < done) next[i] = find(text, assets_[i].place.key(), done);
    }
  }
}

}  // namespace weir::decide
