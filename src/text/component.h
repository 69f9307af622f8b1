// The objects in tokenizer.json that describe one stage each, and name it under "type".
#pragma once

#include "base/json.h"

static inline const char *component_type(const cJSON *component) {
    const char *type = cJSON_GetStringValue(json_get(component, "type"));
    return type ? type : "none";
}

static inline bool component_is(const cJSON *component, const char *type) {
    return str_equal(component_type(component), type);
}

static inline Status unsupported_component(const char *stage, const cJSON *component) {
    return fail(ERR_UNSUPPORTED, "unsupported %s: %s", stage, component_type(component));
}

static inline Status unsupported_setting(const char *type, const char *key) {
    return fail(ERR_UNSUPPORTED, "unsupported value of \"%s\" in %s", key, type);
}

// Refuses a setting that is given with another value.
static inline Status require_flag(const cJSON *component, const char *key, bool supported) {
    bool value = supported;
    TRY(json_bool(component, key, &value));
    return value == supported ? OK : unsupported_setting(component_type(component), key);
}

static inline Status require_text(const cJSON *component, const char *key, const char *supported) {
    const char *value = supported;
    TRY(json_string(component, key, &value));
    return str_equal(value, supported) ? OK : unsupported_setting(component_type(component), key);
}

static inline const char *spell_flag(bool flag) {
    return flag ? "true" : "false";
}
