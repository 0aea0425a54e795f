/* SOAP 1.2 messages: reading one from a stranger into a small tree, and writing one. Any thread. */
#pragma once

#include "lib/util/error.h"

#define ST_NS_SOAP "http://www.w3.org/2003/05/soap-envelope"

enum {
    ST_XML_MAX_BYTES = 64 << 10,
    ST_XML_MAX_DEPTH = 24,
    ST_XML_MAX_ELEMENTS = 1024,
    ST_XML_MAX_ATTRIBUTES = 128, /* of one element, with its declarations of namespaces */
    ST_XML_MAX_NAMESPACE_BYTES = 256,
};

/* An element. All its text is UTF-8. */
typedef struct st_xml {
    char *name;            /* without its prefix */
    char *namespace;       /* "" if it has none */
    GString *text;         /* without the blanks round it */
    GPtrArray *attributes; /* names without their prefixes, and values, in turn */
    struct st_xml *parent, *children, *next;
} StXml;

/* The root element. Refuses a DOCTYPE, and with it all entities but XML's own five, and a document
 * that is past one of the limits. Errors are ST_ERROR_INVALID, and quote nothing of @text. */
struct st_xml *st_xml_parse(const char *text, size_t size, GError **error);
void st_xml_free(struct st_xml *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StXml, st_xml_free)

/* Each of these takes NULL for the @element, and gives NULL if there is no such thing. A @path is
 * names between slashes. Namespaces are ignored, since clients often have them wrong. */
const struct st_xml *st_xml_find(const struct st_xml *element, const char *path);
const char *st_xml_text(const struct st_xml *element, const char *path);
const char *st_xml_attribute(const struct st_xml *element, const char *name);

/* The namespace that @prefix stands for in the text of @element; "" asks for the default one. */
const char *st_xml_resolve(const struct st_xml *element, const char *prefix);

/* Whether @text, which may be NULL, is XML Schema's true. */
bool st_xml_is_true(const char *text);

/* Appends markup. What the arguments hold stays text. */
void st_xml_add(GString *xml, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* With a point in any locale, and no exponent, which some clients cannot read. */
struct st_xml_number {
    char text[32];
};
struct st_xml_number st_xml_number(double number);
#define ST_XML_NUMBER(number) st_xml_number(number).text

/* A whole message. @namespaces are declarations, and @header and @body are markup. The caller
 * unrefs it. */
GBytes *st_soap_envelope(const char *namespaces, const char *header, const char *body);

/* Appends a fault. @codes is SOAP's code and then ONVIF's subcodes, between slashes. */
void st_soap_add_fault(GString *body, const char *codes, const char *reason);
