// Accumulates two unequal micro-batches, adds weight decay to their mean, and reads the gradient.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"google.golang.org/grpc"

	pb "gradwire-example/gradwire/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func tensor(values []float32, shape ...int64) *pb.Tensor {
	return &pb.Tensor{Shape: shape, Floats: values}
}

func main() {
	address := os.Getenv("GRADWIRE_SERVER")
	if address == "" {
		address = "127.0.0.1:50051"
	}
	// Debian 12's grpc-go is older than grpc.NewClient.
	connection := must(grpc.Dial(address, grpc.WithInsecure()))
	defer connection.Close()
	client, ctx := pb.NewGradwireServiceClient(connection), context.Background()

	params := must(client.CreateParameters(ctx, &pb.CreateParametersRequest{
		Tensors: []*pb.NamedTensor{{Name: "w", Tensor: tensor([]float32{1, 2}, 2)}},
	})).Parameters
	total := must(client.CreateAccumulator(ctx, &pb.CreateAccumulatorRequest{
		Parameters: params,
	})).Gradients

	for _, batch := range []struct{ x, y []float32 }{
		{x: []float32{1, 0}, y: []float32{3}},
		{x: []float32{0, 1, 1, 1, 2, 1}, y: []float32{0, 4, 2}},
	} {
		rows := int64(len(batch.y))
		reply := must(client.ComputeGradient(ctx, &pb.ComputeGradientRequest{
			Computation: &pb.Computation{
				Program:    &pb.Computation_Text{Text: "loss = mean((x @ w - y) ** 2)"},
				Parameters: []*pb.ParameterBinding{{Parameters: params}},
				Inputs: []*pb.Input{
					{Name: "x", Tensor: tensor(batch.x, rows, 2)},
					{Name: "y", Tensor: tensor(batch.y, rows)},
				},
			},
			Targets: []*pb.GradientTarget{{
				Parameters: params,
				Into:       total,
				Weighting:  &pb.GradientTarget_Weight{Weight: float64(rows)},
			}},
		}))
		fmt.Println("loss:", reply.Outputs.Tensors[0].Tensor.Floats[0])
	}

	decayed := must(client.Combine(ctx, &pb.CombineRequest{
		Expression: &pb.Expression{
			Text: "g / weight(g) + 0.25 * p",
			Operands: []*pb.Operand{
				{Name: "g", Value: &pb.Operand_Set{Set: total}},
				{Name: "p", Value: &pb.Operand_Set{Set: params}},
			},
		},
	})).Set

	reply := must(client.ReadGradients(ctx, &pb.ReadGradientsRequest{
		Gradients: decayed,
		Release:   []string{params, total, decayed},
	}))
	for _, entry := range reply.Tensors {
		fmt.Printf("gradient of %s: %v\n", entry.Name, entry.Tensor.GetFloats())
	}
}
