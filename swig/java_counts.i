/* How many items a function uses of each array whose count is not the argument `num_ARRAY`.
 * The name is COUNT_FUNCTION_ARRAY, and `in_NAME` is the value of a number argument. */

%{
/* Newer versions of SWIG evaluate an #ifdef in a typemap themselves, so this chooses without one:
 * a listed count expands to two arguments, which push the fallback out of second place. */
#define IS(count) unused, (count)
#define SECOND(first, second, ...) second
#define LISTED_OR(...) SECOND(__VA_ARGS__, unused)

#define COUNT_Capstan_CallAll_outputs IS(in_max_outputs)
#define COUNT_Capstan_SessionRun_input_values IS(in_num_inputs)
#define COUNT_Capstan_SessionRun_output_values IS(in_num_outputs)
#define COUNT_Capstan_TensorShape_dims IS(in_max_dims)
#define COUNT_Capstan_VariableShape_dims IS(in_max_dims)
#define COUNT_Capstan_Subscript_subscripts IS(in_num_subscripts * 4)
#define COUNT_Capstan_Pick_subscripts IS(in_num_subscripts * 4)
#define COUNT_Capstan_AssignPart_subscripts IS(in_num_subscripts * 4)
#define COUNT_Capstan_FunctionSetSignature_dtypes IS(in_num_inputs)
#define COUNT_Capstan_FunctionSetSignature_ranks IS(in_num_inputs)
#define COUNT_Capstan_LayerBuild_dtypes IS(in_num_inputs)
#define COUNT_Capstan_LayerBuild_ranks IS(in_num_inputs)
#define COUNT_Capstan_LayerSummary_dtypes IS(in_num_inputs)
#define COUNT_Capstan_LayerSummary_ranks IS(in_num_inputs)
#define COUNT_Capstan_While_initial_values IS(in_num_values)
#define COUNT_Capstan_TapeGradients_output_gradients IS(in_num_targets)
#define COUNT_Capstan_TapeGradients_gradients IS(in_num_sources)
#define COUNT_Capstan_TapeGradients_row_indices IS(in_num_sources)
#define COUNT_Capstan_TapeJacobians_jacobians IS(in_num_sources)
#define COUNT_Capstan_ModelFunctionInputShape_dims IS(in_max_dims)
#define COUNT_Capstan_OptimizerApply_gradients IS(in_num_variables)
#define COUNT_Capstan_OptimizerApply_row_indices IS(in_num_variables)
#define COUNT_Capstan_GraphGradients_y IS(in_ny)
#define COUNT_Capstan_GraphGradients_dx IS(in_ny)
#define COUNT_Capstan_GraphGradients_x IS(in_nx)
#define COUNT_Capstan_GraphGradients_dy IS(in_nx)

#define COUNT_TF_GraphNextOperation_pos IS(1)
#define COUNT_TF_OperationAllInputs_inputs IS(in_max_inputs)
#define COUNT_TF_SessionRun_inputs IS(in_ninputs)
#define COUNT_TF_SessionRun_input_values IS(in_ninputs)
#define COUNT_TF_SessionRun_outputs IS(in_noutputs)
#define COUNT_TF_SessionRun_output_values IS(in_noutputs)
#define COUNT_TF_SessionRun_target_opers IS(in_ntargets)
%}
