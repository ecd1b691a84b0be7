/**
 * The raw C API, for authors of other bindings. {@link capstan.interop.NativeMethods} has every
 * function of the C headers under its own name. Ownership is as in C, and a stale handle crashes
 * the process as it would there.
 *
 * <table>
 *   <caption>How C types appear</caption>
 *   <tr><th>C</th><th>Java</th></tr>
 *   <tr><td>A pointer to a struct or to a function</td><td>{@code long}, 0 for NULL</td></tr>
 *   <tr><td>An enum</td><td>{@code int}</td></tr>
 *   <tr><td>{@code unsigned char}</td><td>{@code boolean}</td></tr>
 *   <tr><td>{@code const char*}</td><td>{@code String}, passed as standard UTF-8</td></tr>
 *   <tr><td>A pointer to bytes and their number</td>
 *       <td>One {@link java.nio.Buffer}: its remaining elements, not copied. Its position stays.
 *       </td></tr>
 *   <tr><td>An array, or a pointer to a result</td>
 *       <td>An array, or null. One too short for its count is an IllegalArgumentException.
 *       </td></tr>
 *   <tr><td>A list of strings or shapes, their lengths and their number</td>
 *       <td>One {@code byte[][]} or {@code long[][]}</td></tr>
 *   <tr><td>{@code TF_Output}, {@code TF_Input}</td>
 *       <td>Two longs, the operation and the index; in an array, end to end</td></tr>
 *   <tr><td>Another struct returned by value</td>
 *       <td>The address of a copy: read it with {@code STRUCT_field_get} and free it with
 *       {@code delete_STRUCT}</td></tr>
 *   <tr><td>{@code TFE_SetOpAttrsFn}</td><td>{@link java.util.function.LongConsumer}</td></tr>
 *   <tr><td>{@code Capstan_Callback*}</td><td>Made by {@link capstan.interop.Callbacks}</td></tr>
 * </table>
 *
 * <p>The {@code TFE_Tape*} functions keep their tapes per native thread, so they do not suit
 * virtual threads. The {@code Capstan_*} functions take a frame instead.
 */
package capstan.interop;
