namespace Capstan;

/// <summary>How <see cref="Distributed.AllReduce"/> combines the ranks' numbers.</summary>
public enum Combination
{
    /// <summary>Their sum.</summary>
    Sum = 0,

    /// <summary>Their mean. It is not for integers.</summary>
    Mean = 1,

    /// <summary>The least.</summary>
    Min = 2,

    /// <summary>The greatest.</summary>
    Max = 3,
}

/// <summary>The processes that <c>mpirun</c> or <c>srun</c> started together.</summary>
/// <remarks>
/// On its own a program is the only rank, and needs no MPI. Every rank must make the same calls in the same order;
/// if they differ, all get an exception. The calls on tensors work in traced functions too, and their gradients are
/// those of the sum of all ranks' targets.
/// To train on all ranks, see <see cref="Optimizer.Distribute"/>.
/// </remarks>
public static class Distributed
{
    /// <summary>Gets this process's number, from 0.</summary>
    public static int Rank => Query(Capstan_DistributedRank);

    /// <summary>Gets the number of ranks.</summary>
    public static int Size => Query(Capstan_DistributedSize);

    /// <summary>Gets or sets how long this rank waits for the others, in its first call too.</summary>
    /// <remarks>
    /// Then the call throws <see cref="DeadlineExceededException"/>. <c>CAPSTAN_DISTRIBUTED_TIMEOUT</c> gives the
    /// first value in seconds, or else it is 30 minutes. <see cref="System.Threading.Timeout.InfiniteTimeSpan"/> waits
    /// for ever.
    /// </remarks>
    public static TimeSpan Timeout
    {
        get
        {
            var seconds = Query(Capstan_DistributedTimeout);
            return seconds < TimeSpan.MaxValue.TotalSeconds ? TimeSpan.FromSeconds(seconds) : Forever;
        }

        set
        {
            using var status = new Status();
            Capstan_SetDistributedTimeout(value == Forever ? double.PositiveInfinity : value.TotalSeconds, status);
            status.Check();
        }
    }

    private static TimeSpan Forever => System.Threading.Timeout.InfiniteTimeSpan;

    /// <summary>Combines the ranks' numbers, element by element.</summary>
    public static Tensor AllReduce(Operand value, Combination combination = Combination.Sum)
    {
        using var call = new NativeCall();
        using var own = call.Lease(value);
        return call.Own(Capstan_AllReduce(call.Frame, own, (Capstan_Combination)combination));
    }

    /// <summary>The value of rank <paramref name="root"/>. The others' give only the data type and the shape.</summary>
    public static Tensor Broadcast(Operand value, int root = 0)
    {
        using var call = new NativeCall();
        using var own = call.Lease(value);
        return call.Own(Capstan_Broadcast(call.Frame, own, root));
    }

    /// <summary>Joins the ranks' values along the first axis, whose length may differ. Scalars make a vector.</summary>
    public static Tensor AllGather(Operand value)
    {
        using var call = new NativeCall();
        using var own = call.Lease(value);
        return call.Own(Capstan_AllGather(call.Frame, own));
    }

    /// <summary>Waits for every rank.</summary>
    public static void Barrier()
    {
        using var call = new NativeCall();
        using var status = new Status();
        Capstan_Barrier(call.Frame, status);
        status.Check();
    }

    /// <summary>Gives variables their values on rank <paramref name="root"/>, at once even in a trace.</summary>
    public static void BroadcastVariables(IReadOnlyList<Variable> variables, int root = 0)
    {
        using var call = new NativeCall();
        using var leases = call.LeaseUnread(variables);
        using var status = new Status();
        Capstan_BroadcastVariables(leases.Handles, leases.Count, root, status);
        status.Check();
    }

    /// <summary>This rank's int32 share of the numbers below <paramref name="count"/>.</summary>
    /// <remarks>
    /// In order, each is dealt once, so shares may differ in length by one, and may be empty. Shuffled, as rank 0
    /// draws them, shares are equally long, and <c>count % Size</c> numbers sit out.
    /// </remarks>
    public static Tensor ShardIndices(int count, bool shuffle = false)
    {
        using var call = new NativeCall();
        using var status = new Status();
        return call.Own(status.Check(Capstan_ShardIndices(count, shuffle, status)));
    }

    private static T Query<T>(Func<nint, T> query)
    {
        using var status = new Status();
        return status.Check(query(status));
    }
}
