/**
 * The stubs of the C API, and their loader. They are no part of Capstan's API: the module does not
 * export them, and they change without notice.
 */
package capstan.interop;
