using System.Collections;
using System.Diagnostics.CodeAnalysis;
using System.Reflection;
using System.Runtime.CompilerServices;

namespace Capstan.Internal;

/// <summary>Finds the layers and variables in a layer's fields, and in collections and tuples there.</summary>
internal static class FieldScan
{
    public const DynamicallyAccessedMemberTypes Members =
        DynamicallyAccessedMemberTypes.PublicFields | DynamicallyAccessedMemberTypes.NonPublicFields;

    private const int MaxDepth = 4;

    private static readonly ConditionalWeakTable<Type, FieldInfo[]> s_fields = [];

    public static List<(string Field, object Part)> PartsOf(Layer layer)
    {
        List<(string, object)> parts = [];
        foreach (var field in s_fields.GetValue(layer.GetType(), FieldsOf))
        {
            Collect(field.Name, field.GetValue(layer), 0, parts);
        }

        return parts;
    }

    [UnconditionalSuppressMessage("Trimming", "IL2070", Justification = "Layer's attribute keeps each subclass's.")]
    private static FieldInfo[] FieldsOf(Type type)
    {
        const BindingFlags Own =
            BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.DeclaredOnly;
        return type == typeof(Layer)
            ? []
            : [.. FieldsOf(type.BaseType!), .. type.GetFields(Own).Where(field => MayHoldParts(field.FieldType))];
    }

    private static bool MayHoldParts(Type type) =>
        type.IsAssignableTo(typeof(Layer)) || type.IsAssignableFrom(typeof(Layer))
        || type.IsAssignableFrom(typeof(Variable))
        || (type.IsArray ? MayHoldParts(type.GetElementType()!) : type.GenericTypeArguments.Any(MayHoldParts));

    private static void Collect(string field, object? value, int depth, List<(string, object)> parts)
    {
        if (value is Layer or Variable)
        {
            // The compiler's fields for properties and primary constructors are named <Name>Suffix.
            parts.Add((field.StartsWith('<') ? field[1..field.IndexOf('>', StringComparison.Ordinal)] : field, value));
            return;
        }

        if (value is null || depth == MaxDepth || !MayHoldParts(value.GetType()))
        {
            return;
        }

        // A lazy sequence is left alone, since running it might do anything.
        IEnumerable items = value switch
        {
            IDictionary dictionary => dictionary.Values,
            ICollection or IReadOnlyCollection<object> => (IEnumerable)value,
            ITuple tuple => Enumerable.Range(0, tuple.Length).Select(i => tuple[i]),
            _ => Array.Empty<object>(),
        };
        foreach (var item in items)
        {
            Collect(field, item, depth + 1, parts);
        }
    }
}
