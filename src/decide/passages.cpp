#include "decide/passages.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "base/preparation.h"
#include "base/search.h"

namespace weir::decide {
namespace {

constexpr int max_images = 4;
constexpr int max_placed = 4096;
constexpr ImageLimits image_limits{
    .characters = 12'000'000, .bytes = 8'000'000, .pixels = 16'000'000};

bool is_part(const Json& item, const char* type) {
  return item["type"].text() == type && item.find(type);
}

}  // namespace

PassageReader::PassageReader(const Cursor& assets, const Parts& parts) {
  std::set<std::string_view> taken;
  for (const Cursor& asset : assets.members()) {
    if (asset.key().empty()) asset.refuse("needs a reference that is not empty");
    if (asset["type"] && asset["type"].text() != "image") {
      asset["type"].fail({"literal_error", "must be 'image'"});
    }
    const Cursor name = asset["part"];
    if (!name) {
      assets_.push_back({asset, read_image(asset["data_base64"])});
      continue;
    }
    const auto part = parts.find(name.text());
    if (part == parts.end()) {
      name.fail(
          {"missing", concat("names ", quote(name.text()), ", which is no part of the body")});
    }
    taken.insert(part->first);
    assets_.push_back({asset, decode(asset, part->second, false)});
  }
  for (const auto& [name, bytes] : parts) {
    if (!taken.contains(name))
      assets.fail({"missing", concat("has no entry for the part ", quote(name))});
  }
  std::ranges::sort(assets_, std::greater(), [](const Asset& a) { return a.field.key().size(); });
}

Passage PassageReader::read(const Cursor& field) {
  const Json& value = field.value();
  Passage passage;
  if (value.is_string()) {
    write_text(passage, value.text(), false);
  } else if (value.is_object() || value.is_array()) {
    write(passage, value);
  } else {
    field.fail({"string_type", "must be a string, an object or an array"});
  }
  return passage;
}

Passage PassageReader::read_state(const Cursor& field) {
  const auto is_image = [](const Json& item) { return is_part(item, "image_url"); };
  if (!field.is_array() || std::ranges::none_of(field.value().items(), is_image)) {
    return read(field);
  }
  Passage passage;
  for (const Cursor& item : field.items()) {
    if (is_image(item.value())) {
      const Cursor url = item["image_url"];
      passage.images.push_back(
          {passage.text.size(), read_image(url.is_object() ? url["url"] : url)});
    } else if (is_part(item.value(), "text")) {
      write_text(passage, item["text"].text(), false);
    } else if (item.is_string()) {
      write_text(passage, item.text(), false);
    } else {
      write(passage, item.value());
    }
  }
  return passage;
}

Image PassageReader::read_image(const Cursor& field) { return decode(field, field.text(), true); }

void PassageReader::finish() const {
  for (const Asset& asset : assets_) {
    if (asset.used) continue;
    asset.field.refuse("is in no string of the state, instructions or criteria; ",
                       "put its reference where the image belongs");
  }
}

Image PassageReader::decode(const Cursor& field, std::string_view source, bool encoded) {
  if (++images_ > max_images) {
    field.fail({"too_long", concat("is one image too many; a request may have ", max_images)});
  }
  Preparation::pause();
  try {
    return encoded ? decode_image_url(source, image_limits) : decode_image(source, image_limits);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_argument) throw;
    field.refuse("is refused: ", error.what());
  }
}

void PassageReader::write(Passage& out, const Json& value) {
  std::string_view separator;
  if (value.is_string()) {
    out.text += '"';
    write_text(out, value.text(), true);
    out.text += '"';
  } else if (value.is_array()) {
    out.text += '[';
    for (const Json& item : value.items()) {
      out.text += std::exchange(separator, ", ");
      write(out, item);
    }
    out.text += ']';
  } else if (value.is_object()) {
    out.text += '{';
    for (const std::string& key : value.keys()) {
      out.text += concat(std::exchange(separator, ", "), Json(key).dump(), ": ");
      write(out, value[key]);
    }
    out.text += '}';
  } else {
    out.text += value.dump(json::python_style);
  }
}

void PassageReader::write_text(Passage& out, std::string_view text, bool escaped) {
  const auto append = [&](std::string_view piece) {
    if (escaped) return json::escape(out.text, piece);
    out.text += piece;
  };
  std::vector<std::size_t> next;  // Where each asset's reference is next found.
  next.reserve(assets_.size());
  for (const Asset& asset : assets_) next.push_back(find_linearly(text, asset.field.key(), 0));

  std::size_t done = 0;
  for (;;) {
    const auto first = std::ranges::min_element(next);
    if (first == next.end() || *first == text.npos) return append(text.substr(done));
    Asset& asset = assets_[first - next.begin()];
    if (++placed_ > max_placed) {
      asset.field.fail(
          {"too_long",
           concat("is found in over ", max_placed,
                  " places; give it a reference that the text does not otherwise hold")});
    }
    append(text.substr(done, *first - done));
    out.images.push_back({out.text.size(), asset.image});
    asset.used = true;
    done = *first + asset.field.key().size();
    for (std::size_t i = 0; i < next.size(); ++i) {
      if (next[i] < done) next[i] = find_linearly(text, assets_[i].field.key(), done);
    }
  }
}

}  // namespace weir::decide
