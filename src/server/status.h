// The routes that describe the server. Where it has several models, the query's `model` picks one,
// and none is loaded for that.
#pragma once

#include "server/service.h"

namespace weir::server {

HttpResponse describe_health(Service& service, const HttpHead& head);
HttpResponse describe_metrics(Service& service, const HttpHead& head);
HttpResponse describe_version(Service& service, const HttpHead& head);
HttpResponse describe_tokenizer(Service& service, const HttpHead& head);
HttpResponse describe_server(Service& service, const HttpHead& head);
HttpResponse describe_properties(Service& service, const HttpHead& head);
HttpResponse describe_models(Service& service, const HttpHead& head);
HttpResponse describe_model(Service& service, const HttpHead& head);

}  // namespace weir::server
