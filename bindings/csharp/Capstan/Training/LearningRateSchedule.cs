namespace Capstan;

// The schedules themselves are generated from the library's catalog.
public sealed partial class LearningRateSchedule
{
    private LearningRateSchedule(string kind, string arguments) => Native = (kind, arguments);

    internal (string Kind, string Arguments) Native { get; }
}
