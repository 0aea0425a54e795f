#include "daemon/onvif/soap.h"

#include <expat.h>
#include <string.h>

#include "lib/util/text.h"

/* Expat puts it between a namespace and a name. No name can hold it. */
#define SEPARATOR '\n'
#define DECLARATION "xmlns:"

/* Reading */

struct reader {
    XML_Parser parser;
    struct st_xml *root, *open, *closed; /* the last is the latest child of @open */
    GPtrArray *declarations;             /* for the element that is about to start */
    int depth, elements;
    const char *refusal;
};

/* Expat may still call a handler or two after this. */
static void refuse(struct reader *reader, const char *refusal)
{
    if (!reader->refusal)
        XML_StopParser(reader->parser, XML_FALSE);
    reader->refusal = reader->refusal ?: refusal;
}

static void refuse_doctype(void *reader, const char *name G_GNUC_UNUSED,
                           const char *system_id G_GNUC_UNUSED, const char *public_id G_GNUC_UNUSED,
                           int has_subset G_GNUC_UNUSED)
{
    refuse(reader, "it has a DOCTYPE");
}

/* Expat copies a namespace for each name in it, so a long one would multiply a message's size. */
static void declare(void *data, const char *prefix, const char *namespace)
{
    struct reader *reader = data;

    if (namespace && strlen(namespace) > ST_XML_MAX_NAMESPACE_BYTES)
        refuse(reader, "a namespace is too long");
    g_ptr_array_add(reader->declarations, g_strconcat(DECLARATION, prefix, NULL));
    g_ptr_array_add(reader->declarations, g_strdup(namespace ?: ""));
}

static const char *local_name(const char *name)
{
    const char *separator = strrchr(name, SEPARATOR);

    return separator ? separator + 1 : name;
}

static void start_element(void *data, const char *name, const char **attributes)
{
    struct reader *reader = data;

    if (++reader->depth > ST_XML_MAX_DEPTH)
        refuse(reader, "its elements are nested too deeply");
    if (++reader->elements > ST_XML_MAX_ELEMENTS)
        refuse(reader, "it has too many elements");
    if (g_strv_length((char **)attributes) + reader->declarations->len > 2 * ST_XML_MAX_ATTRIBUTES)
        refuse(reader, "an element has too many attributes");
    if (reader->refusal)
        return;

    struct st_xml *element = g_new(struct st_xml, 1);
    *element = (struct st_xml){
        .name = g_strdup(local_name(name)),
        .namespace = g_strndup(name, MAX(local_name(name) - name - 1, 0)),
        .text = g_string_new(NULL),
        .attributes = reader->declarations,
        .parent = reader->open,
    };
    reader->declarations = g_ptr_array_new_with_free_func(g_free);
    for (; *attributes; attributes += 2) {
        g_ptr_array_add(element->attributes, g_strdup(local_name(attributes[0])));
        g_ptr_array_add(element->attributes, g_strdup(attributes[1]));
    }

    if (reader->closed)
        reader->closed->next = element;
    else
        *(reader->open ? &reader->open->children : &reader->root) = element;
    reader->open = element;
    reader->closed = NULL;
}

static void end_element(void *data, const char *name G_GNUC_UNUSED)
{
    struct reader *reader = data;

    if (reader->refusal)
        return;
    g_string_truncate(reader->open->text, strlen(g_strstrip(reader->open->text->str)));
    reader->closed = reader->open;
    reader->open = reader->open->parent;
    reader->depth--;
}

static void add_text(void *data, const char *text, int length)
{
    struct reader *reader = data;

    if (!reader->refusal)
        g_string_append_len(reader->open->text, text, length);
}

struct st_xml *st_xml_parse(const char *text, size_t size, GError **error)
{
    if (size > ST_XML_MAX_BYTES)
        return st_invalid_null(error, "the XML is refused: it is larger than %d KiB",
                               ST_XML_MAX_BYTES >> 10);

    struct reader reader = { XML_ParserCreateNS(NULL, SEPARATOR),
                             .declarations = g_ptr_array_new_with_free_func(g_free) };
    XML_SetUserData(reader.parser, &reader);
    XML_SetStartDoctypeDeclHandler(reader.parser, refuse_doctype);
    XML_SetStartNamespaceDeclHandler(reader.parser, declare);
    XML_SetElementHandler(reader.parser, start_element, end_element);
    XML_SetCharacterDataHandler(reader.parser, add_text);
    if (XML_Parse(reader.parser, text, (int)size, XML_TRUE) != XML_STATUS_OK || reader.refusal) {
        g_set_error(error, ST_ERROR, ST_ERROR_INVALID, "the XML is refused: %s",
                    reader.refusal ?: XML_ErrorString(XML_GetErrorCode(reader.parser)));
        g_clear_pointer(&reader.root, st_xml_free);
    }
    XML_ParserFree(reader.parser);
    g_ptr_array_unref(reader.declarations);
    return reader.root;
}

void st_xml_free(struct st_xml *root)
{
    for (struct st_xml *element = root, *next; element; element = next) {
        next = element->next;
        st_xml_free(element->children);
        g_ptr_array_unref(element->attributes);
        g_string_free(element->text, TRUE);
        g_free(element->namespace);
        g_free(element->name);
        g_free(element);
    }
}

const struct st_xml *st_xml_find(const struct st_xml *element, const char *path)
{
    const size_t length = strcspn(path, "/");

    for (const struct st_xml *child = element ? element->children : NULL; child;
         child = child->next)
        if (strncmp(child->name, path, length) == 0 && !child->name[length])
            return path[length] ? st_xml_find(child, path + length + 1) : child;
    return NULL;
}

const char *st_xml_text(const struct st_xml *element, const char *path)
{
    const struct st_xml *found = st_xml_find(element, path);

    return found ? found->text->str : NULL;
}

const char *st_xml_attribute(const struct st_xml *element, const char *name)
{
    for (guint i = 0; element && i < element->attributes->len; i += 2)
        if (strcmp(element->attributes->pdata[i], name) == 0)
            return element->attributes->pdata[i + 1];
    return NULL;
}

const char *st_xml_resolve(const struct st_xml *element, const char *prefix)
{
    g_autofree char *name = g_strconcat(DECLARATION, prefix, NULL);

    while (element && !st_xml_attribute(element, name))
        element = element->parent;
    return st_xml_attribute(element, name);
}

bool st_xml_is_true(const char *text)
{
    return g_strcmp0(text, "true") == 0 || g_strcmp0(text, "1") == 0;
}

/* Writing */

void st_xml_add(GString *xml, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *markup = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);

    /* These two are UTF-8, but XML has no way to write them. */
    for (const char *c = st_sanitise_utf8(markup); *c; c = g_utf8_next_char(c)) {
        const gunichar character = g_utf8_get_char(c);

        g_string_append_unichar(xml, character == 0xfffe || character == 0xffff ? '?' : character);
    }
}

struct st_xml_number st_xml_number(double number)
{
    struct st_xml_number result;
    char *end = strchr(g_ascii_formatd(result.text, sizeof(result.text), "%.7f", number), '\0');

    while (end[-1] == '0')
        *--end = '\0';
    if (end[-1] == '.')
        end[-1] = '\0';
    return strcmp(result.text, "-0") == 0 ? (struct st_xml_number){ "0" } : result;
}

GBytes *st_soap_envelope(const char *namespaces, const char *header, const char *body)
{
    GString *xml = g_string_new("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");

    g_string_append_printf(xml, "<s:Envelope xmlns:s=\"" ST_NS_SOAP "\" %s>", namespaces);
    if (*header)
        g_string_append_printf(xml, "<s:Header>%s</s:Header>", header);
    g_string_append_printf(xml, "<s:Body>%s</s:Body></s:Envelope>", body);
    return g_string_free_to_bytes(xml);
}

void st_soap_add_fault(GString *body, const char *codes, const char *reason)
{
    g_auto(GStrv) names = g_strsplit(codes, "/", -1);

    st_xml_add(body, "<s:Fault><s:Code><s:Value>s:%s</s:Value>", names[0]);
    for (int i = 1; names[i]; i++)
        st_xml_add(body, "<s:Subcode><s:Value>ter:%s</s:Value>", names[i]);
    for (int i = 1; names[i]; i++)
        st_xml_add(body, "</s:Subcode>");
    st_xml_add(body, "</s:Code><s:Reason><s:Text xml:lang=\"en\">%s</s:Text></s:Reason></s:Fault>",
               reason);
}
