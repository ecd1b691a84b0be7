namespace Capstan;

/// <summary>
/// A failure that the native library reported. There is a subclass for each <see cref="StatusCode"/>.
/// </summary>
public abstract class CapstanException : Exception
{
    private protected CapstanException(StatusCode code, string message)
        : base(message) => Code = code;

    /// <summary>Gets the kind of failure.</summary>
    public StatusCode Code { get; }

    /// <inheritdoc/>
    public override string Message => base.Message + Ending;

    /// <summary>Gets or sets what was learnt of its place after it was thrown.</summary>
    internal string? Ending { get; set; }

    internal static CapstanException Create(StatusCode code, string message) => code switch
    {
        StatusCode.Cancelled => new CancelledException(message),
        StatusCode.InvalidArgument => new InvalidArgumentException(message),
        StatusCode.DeadlineExceeded => new DeadlineExceededException(message),
        StatusCode.NotFound => new NotFoundException(message),
        StatusCode.AlreadyExists => new AlreadyExistsException(message),
        StatusCode.PermissionDenied => new PermissionDeniedException(message),
        StatusCode.ResourceExhausted => new ResourceExhaustedException(message),
        StatusCode.FailedPrecondition => new FailedPreconditionException(message),
        StatusCode.Aborted => new AbortedException(message),
        StatusCode.OutOfRange => new OutOfRangeException(message),
        StatusCode.Unimplemented => new UnimplementedException(message),
        StatusCode.Internal => new InternalException(message),
        StatusCode.Unavailable => new UnavailableException(message),
        StatusCode.DataLoss => new DataLossException(message),
        StatusCode.Unauthenticated => new UnauthenticatedException(message),
        _ => new UnknownException(message),
    };
}

/// <summary>The work was cancelled.</summary>
/// <param name="message">What failed.</param>
public sealed class CancelledException(string message) : CapstanException(StatusCode.Cancelled, message);

/// <summary>The cause is not known, or is a failure in another language's callback.</summary>
/// <param name="message">What failed.</param>
public sealed class UnknownException(string message) : CapstanException(StatusCode.Unknown, message);

/// <summary>An input, attribute or argument is wrong.</summary>
/// <param name="message">What failed.</param>
public sealed class InvalidArgumentException(string message) : CapstanException(StatusCode.InvalidArgument, message);

/// <summary>The work did not finish in time.</summary>
/// <param name="message">What failed.</param>
public sealed class DeadlineExceededException(string message) : CapstanException(StatusCode.DeadlineExceeded, message);

/// <summary>A file, op, key or other named thing does not exist.</summary>
/// <param name="message">What failed.</param>
public sealed class NotFoundException(string message) : CapstanException(StatusCode.NotFound, message);

/// <summary>Something of that name exists already.</summary>
/// <param name="message">What failed.</param>
public sealed class AlreadyExistsException(string message) : CapstanException(StatusCode.AlreadyExists, message);

/// <summary>The process may not use a file or directory.</summary>
/// <param name="message">What failed.</param>
public sealed class PermissionDeniedException(string message) : CapstanException(StatusCode.PermissionDenied, message);

/// <summary>Memory, disk space or another resource ran out.</summary>
/// <param name="message">What failed.</param>
public sealed class ResourceExhaustedException(string message)
    : CapstanException(StatusCode.ResourceExhausted, message);

/// <summary>An object is not in the state that the call needs.</summary>
/// <param name="message">What failed.</param>
public sealed class FailedPreconditionException(string message)
    : CapstanException(StatusCode.FailedPrecondition, message);

/// <summary>The work was given up because of a conflict.</summary>
/// <param name="message">What failed.</param>
public sealed class AbortedException(string message) : CapstanException(StatusCode.Aborted, message);

/// <summary>A position lies beyond the end.</summary>
/// <param name="message">What failed.</param>
public sealed class OutOfRangeException(string message) : CapstanException(StatusCode.OutOfRange, message);

/// <summary>The library does not support what was asked.</summary>
/// <param name="message">What failed.</param>
public sealed class UnimplementedException(string message) : CapstanException(StatusCode.Unimplemented, message);

/// <summary>The library found a fault of its own.</summary>
/// <param name="message">What failed.</param>
public sealed class InternalException(string message) : CapstanException(StatusCode.Internal, message);

/// <summary>Something is out of reach for now.</summary>
/// <param name="message">What failed.</param>
public sealed class UnavailableException(string message) : CapstanException(StatusCode.Unavailable, message);

/// <summary>A file is truncated or corrupt.</summary>
/// <param name="message">What failed.</param>
public sealed class DataLossException(string message) : CapstanException(StatusCode.DataLoss, message);

/// <summary>The caller's identity was not accepted.</summary>
/// <param name="message">What failed.</param>
public sealed class UnauthenticatedException(string message) : CapstanException(StatusCode.Unauthenticated, message);
